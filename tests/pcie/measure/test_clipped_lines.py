"""Lines cut to a terminal's width give no other number, no false failure and no false pass."""

import pytest

from benchmarks.rigs.pci import Part, judge_text, lspci_text, port, switch, verdicts
from tests.pcie.pastes import GPU, clipped, machine, said


def through(line, text):
    """The width at which the last line that holds these words stops right after them."""
    return len(text[: text.rindex(line) + len(line)].rpartition("\n")[2])


@pytest.mark.parametrize("register", ["16GT/s, Width x1", "16GT/s (ok), Width x1"])
def test_what_is_left_of_x16_is_not_one_lane(register, tmp_path):
    whole = lspci_text([port((4, 16), Part("gpu", (4, 16)))]).expandtabs()
    record = judge_text(clipped(whole, through(register, whole)), tmp_path)
    assert record.status == "unknown"
    assert {str(end) for link in record.links for end in (link.current, link.capable)} <= {
        "Gen4 x16",
        "None",
    }


def test_one_lane_at_the_end_of_a_whole_line_fails(tmp_path):
    assert judge_text(machine(gpu=(4, 1)).replace("x1 (ok)", "x1"), tmp_path).status == "fail"


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("Advanced Micro De", "unknown"),
        ("Advanced Micro Devices, Inc. [AMD] Matisse Sw", "unknown"),
        ("Advanced Micro Devices, Inc. [AMD] Matisse Switch Upstream", "warn"),
        ("Broadcom / LSI PEX8", "fail"),
    ],
)
def test_a_narrow_uplink_fails_only_if_it_cannot_be_a_chipsets(name, status, tmp_path):
    uplink = switch((4, 8), port((4, 8), Part("nic", (4, 8))), current=(4, 4), kind="x570")
    text = lspci_text([port((4, 8), uplink)], numbers=False)
    text = text.replace("Advanced Micro Devices, Inc. [AMD] (rev a1)", name)
    assert judge_text(text, tmp_path).status == status


@pytest.mark.parametrize(
    ("ending", "status"), [("", "unknown"), (": NVI", "unknown"), (": NVIDIA", "fail")]
)
def test_a_narrow_gpu_whose_name_is_cut_does_not_pass(ending, status, tmp_path):
    lines = machine(gpu=(4, 8)).split("\n")
    first = f"{GPU} VGA compatible controller{ending}"
    text = "\n".join(first if line.startswith(GPU) else line for line in lines)
    assert judge_text(text, tmp_path).status == status


@pytest.mark.parametrize("kind", ["nic", "switch"])
def test_a_link_whose_status_alone_is_too_long_does_not_pass(kind, tmp_path):
    slow = Part("nic", (4, 16), (4, 8))
    if kind == "switch":
        slow = switch((4, 16), port((4, 16), Part("gpu", (4, 16))), current=(4, 8))
    text = lspci_text([port((4, 16), slow), port((4, 4), Part("nvme", (4, 4)))])
    record = judge_text(text.replace("(ok), Width x8 (ok)", "(downgraded), Wid"), tmp_path)
    assert (record.status, verdicts(record)[GPU]) == ("unknown", "unknown")
    assert "lacks LnkSta" in said(record)
