import gzip
import json
import os
import tarfile

import pytest

from benchmarks.rigs.pci import Part, judge_text, lspci_text, port, verdicts, write_sysfs
from benchmarks.rigs.running import shared_data
from iopath_bench import InputError, check_links
from iopath_bench.pcie.report.links import record_view

HEALTHY = lspci_text([port((4, 16), Part("gpu", (4, 16))), port((3, 1), Part("usb", (3, 1)))])
HEADERS = [line for line in HEALTHY.splitlines() if line.startswith("0")]


def under_each_header(line):
    return "".join(f"{header}\n\t{line}\n\n" for header in HEADERS if "bridge" not in header)


def test_real_machines_get_the_expected_verdicts(tmp_path):
    folder = shared_data("pcie")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        record = check_links(folder / name)
        worst = next((one for one in ("degraded", "unknown") if one in expected.values()), None)
        allowed = {"degraded": ["fail"], "unknown": ["unknown"], None: ["pass", "warn"]}[worst]
        assert expected.items() <= verdicts(record).items(), name
        assert record.status in allowed, name
        pasted = judge_text((folder / name).read_text().expandtabs().strip(), tmp_path)
        assert (pasted.links, pasted.status) == (record.links, record.status), name


def test_a_guest_gives_the_same_answer_from_lspci_and_from_sysfs(tmp_path):
    folder = shared_data("pcie")
    with tarfile.open(folder / "qemu-planted-sysfs.tar.gz") as archive:
        archive.extractall(tmp_path, filter="tar")
    text, copy = check_links(folder / "qemu-planted.txt"), check_links(sysfs=tmp_path)
    for field in ("verdict", "kind", "current", "capable", "path_bytes_per_s", "port"):
        one, other = ({k.address: getattr(k, field) for k in r.links} for r in (text, copy))
        assert one == other


def test_an_eight_gpu_server_reads_well_in_100_columns(cli):
    outcome = cli("check-links", "--from", shared_data("pcie") / "dell-hgx-h100-8gpu.txt")
    lines = outcome.stdout.splitlines()
    assert (outcome.code, lines[0]) == (
        0,
        "PASS     8 GPUs, 8 NVMe drives and 10 fast NICs: 26 ok.",
    )
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 100
    assert "shared 2.1:1" in outcome.stdout


def test_problems_come_first_and_fail(iopath):
    text = lspci_text(
        [port((4, 4), Part("nvme", (4, 4))), port((4, 4), Part("nvme", (4, 4), (4, 2)))]
    )
    outcome = iopath("check-links", "--from", "-", stdin=text.encode())
    assert outcome.code == 1
    assert outcome.stdout.rindex("0000:02:00.0") < outcome.stdout.index("0000:01:00.0")
    assert "reseat" in outcome.stdout


def test_all_shows_every_device(cli, tmp_path):
    (tmp_path / "dump").write_text(HEALTHY)
    brief, full = (cli("check-links", "--from", "dump", *flag) for flag in ([], ["--all"]))
    assert ("ASMedia" in brief.stdout, "ASMedia" in full.stdout) == (False, True)


def test_device_names_stay_text(iopath):
    text = HEALTHY.replace("GA100", "[red]\x1b]0;x\x07[/b]")
    assert (
        r"[red]\x1b]0;x\x07[/b]" in iopath("check-links", "--from", "-", stdin=text.encode()).stdout
    )


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (under_each_header("Capabilities: <access denied>"), "without root"),
        ("\n".join(HEADERS), "only with -vv"),
        (under_each_header("Capabilities: [60] Express Endpoint, MSI 00"), "-vv"),
        (HEALTHY[: HEALTHY.rindex("LnkSta")], "cut off"),
    ],
    ids=["no root", "plain", "-v", "cut"],
)
def test_a_bad_capture_is_named_with_how_to_make_a_good_one(tmp_path, content, phrase):
    headline, advice, *_ = record_view(judge_text(content, tmp_path))
    assert (headline.status, phrase in headline.text) == ("unknown", True)
    assert "sudo lspci -Dvvnn" in str(advice)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("\t\tLnkSta:\tSpeed 8GT/s, Width x4\n", "which device"),
        ("Slot:\t00:01.0\nClass:\tPCI bridge\n", "not the output of"),
        ("", "is empty"),
        ("\x7fELF\x02\x01\x01\x00\x03" * 50, "binary"),
    ],
    ids=["grep", "-vmm", "empty", "binary"],
)
def test_what_is_no_capture_is_refused_with_how_to_make_one(tmp_path, content, phrase):
    with pytest.raises(InputError, match=phrase) as refusal:
        judge_text(content, tmp_path)
    assert "sudo lspci -Dvvnn" in refusal.value.hint


def test_input_over_the_limit_is_refused_after_decompression(iopath):
    bomb = gzip.compress(b"\n" * 10_000_000) * 30
    iopath("check-links", "--from", "-", stdin=bomb).assert_error(2, "more than 200 MB")


def test_a_machine_with_no_links_says_so(cli, tmp_path):
    write_sysfs([Part("nic", (0, 0), (0, 0))], tmp_path / "sys")
    outcome = cli("check-links", "--sysfs", "sys")
    assert outcome.code == 3
    assert "no PCIe links to check" in outcome.stdout


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"sysfs": "."}, "--sysfs"),
        ({"under_load": True}, "--under-load"),
        ({"watch_s": 5}, "--watch"),
    ],
)
def test_flags_that_saved_text_cannot_serve_are_refused(options, flag):
    with pytest.raises(InputError, match=flag):
        check_links("-", **options)


def test_this_machine_is_read_without_root(iopath):
    if os.geteuid() == 0:
        iopath.plant("import os; os.geteuid = lambda: 1000")
    record = iopath("check-links", "--json").record
    found = {device["address"] for device in record["pci"]["devices"]}
    assert found >= set(os.listdir("/sys/bus/pci/devices") if os.path.isdir("/sys/bus/pci") else ())
    assert "lspci" not in record["pci"]["sources"]
