"""Text as people paste it: many hosts, excerpts, nvidia-smi and the kernel's log."""

import json

import pytest

from benchmarks.rigs.pci import findings, verdicts
from benchmarks.rigs.running import shared_data
from iopath_bench import InputError, check_links
from iopath_bench.core.record_files import encode_record
from iopath_bench.pcie.report.links import record_view
from iopath_bench.system.record.pci import Link
from tests.pcie.pastes import (
    DRIVE,
    FULL,
    GPU,
    NARROW,
    each_format,
    grep,
    labelled,
    limited,
    machine,
    said,
)
from tests.support.nvidia_smi import Card, smi_csv, smi_text

EXIT_CODES = {"pass": 0, "warn": 0, "fail": 1, "unknown": 3}
XID = "NVRM: Xid (PCI:0000:17:00): 79, pid=1, GPU has fallen off the bus.\n"


def bug_report(*sections):
    rule = f"\n{'_' * 44}\n\n"
    return rule.join(["Start of NVIDIA bug report log file.\n", *sections, "End of NVIDIA bug"])


def test_the_shared_pastes_get_their_right_results():
    folder = shared_data("pastes")
    cases = json.loads((folder / "expected.json").read_text())
    for name in (name for name in cases if cases[name]["command"] == "check-links"):
        record, right = check_links(folder / name), cases[name]["right"]
        assert (EXIT_CODES[record.status], verdicts(record)) == (right["exit"], right["verdicts"])


def test_a_slow_link_on_the_first_host_fails_and_names_it(iopath):
    paste = labelled("trn1", machine(drive=(1, 4))) + labelled("trn2", machine())
    outcome = iopath("check-links", "--from", "-", "--out", "links.html", stdin=paste.encode())
    assert (outcome.code, outcome.stdout.splitlines()[0]) == (
        1,
        "FAIL     fail on trn1; pass on trn2.",
    )
    assert f"NVMe drive {DRIVE} on trn1: runs at Gen1 x4" in outcome.stdout


def test_a_host_that_gave_nothing_is_not_a_pass(judge):
    record = judge(labelled("trn1", machine()) + "trn2: sudo: a password is required\n")
    hosts = {host.subject: host.status for host in findings(record, "links.host")}
    assert (record.status, hosts) == ("unknown", {"trn1": "pass", "trn2": "unknown"})


def test_joined_listings_of_different_machines_are_judged_apart(judge):
    record = judge(machine(drive=(1, 4)) + machine().replace("12-34-56", "65-43-21"))
    assert {(link.host, link.verdict) for link in record.links if link.address == DRIVE} == {
        ("listing 1", "degraded"),
        ("listing 2", "ok"),
    }


@pytest.mark.parametrize(("prompt", "status"), [("", "unknown"), ("root@a:~# lspci -vv\n", "warn")])
def test_an_earlier_slower_listing_is_not_passed_over(judge, prompt, status):
    record = judge(prompt + machine(gpu=(1, 16), drive=(1, 4)) + prompt + machine())
    [twice] = findings(record, "link.listed-twice")
    assert (record.status, DRIVE in twice.subject) == (status, True)


@pytest.mark.parametrize(
    "paste",
    [
        f"$ sudo lspci -vvs 1:0 | grep Lnk\n{FULL}$ lspci -s 0000:02:00.0 -vv | grep Lnk\n{NARROW}",
        f"$ lspci -vvs 1:0\n\nLook:\n{FULL}$ lspci -vvs 2:0\n{NARROW}",
        f"{GPU}\n{FULL}== GPU 1 ({DRIVE}) ==\n{NARROW}",
        f"01:00.0 {' '.join(FULL.splitlines())}\n02:00.0: {' '.join(NARROW.splitlines())}\n",
        "".join(
            f"$ lspci -s {address} -vv | grep {line[:6]}\n{line}\n"
            for address, lines in ((GPU, FULL), (DRIVE, NARROW))
            for line in reversed(lines.splitlines())
        ),
    ],
    ids=["-s", "talk", "captions", "one line each", "one grep for each register"],
)
def test_link_lines_take_the_address_that_stands_above_them(judge, paste):
    record = judge(paste)
    assert (verdicts(record), record.status) == ({GPU: "ok", DRIVE: "unknown"}, "unknown")
    assert "Gen4 x8 of Gen4 x16" in said(record)


@pytest.mark.parametrize(
    "opening",
    [
        "",
        grep("^0.*(3D|Non-V)", machine()),
        f"lspci -s {GPU} -vv | grep Lnk\nlspci -s {DRIVE} -vv | grep Lnk\n",
    ],
    ids=["nothing", "a plain list", "commands first"],
)
def test_link_lines_are_not_given_to_a_device_that_may_not_be_theirs(judge, opening):
    record = judge(opening + FULL + NARROW)
    widths = {link.address: link.current.width for link in record.links if link.current}
    assert (widths, record.status) == ({"#0": 16, "#1": 8}, "unknown")


def test_numbered_lines_of_grep_are_not_hosts(judge):
    lines = enumerate(machine(gpu=(4, 8)).expandtabs().splitlines(True), 1)
    record = judge(grep("0000:|Bus:|Lnk", "".join(f"{n}:{line}" for n, line in lines)))
    assert verdicts(record) == {GPU: "degraded", DRIVE: "ok"}


@pytest.mark.parametrize(
    ("kept", "phrase"),
    [
        ("LnkSta:", 'lacks LnkCap. It shows Gen4 x8, which lspci marks "downgraded"'),
        ("LnkCap:", "lacks LnkSta. It shows a maximum of Gen4 x16"),
    ],
)
def test_one_register_is_shown_and_the_other_named(judge, kept, phrase):
    record = judge(grep(f"^0|{kept}", machine(gpu=(4, 8)).replace("x8 (ok)", "x8 (downgraded)")))
    assert (verdicts(record), record.status) == ({GPU: "unknown", DRIVE: "unknown"}, "unknown")
    assert phrase in said(record)
    assert not any(link.path_bytes_per_s for link in record.links)


def test_a_cut_does_not_give_one_device_anothers_link(judge):
    text = machine()
    start, end = (text.index("\t\tLnkSta", text.index(f"{address} ")) for address in (GPU, DRIVE))
    record = judge(f"{text[:start]}[...]\n{text[end:]}")
    assert [(link.verdict, link.current) for link in record.links] == [("unknown", None)]


@each_format
@pytest.mark.parametrize(
    ("card", "verdict", "gigabytes_per_s"),
    [
        (Card(0xAF), "ok", 31.5),
        (Card(0xAF, (1, 16)), "idle", 31.5),
        (Card(0xAF, (1, 16), utilization=98), "unknown", 4),
        (Card(0xAF, (4, 8)), "unknown", 15.8),
        (Card(0xAF, (1, 16), (3, 16)), "slot-limited", 15.8),
        (Card(0xAF, (1, 8), (3, 16)), "unknown", 7.9),
    ],
)
def test_nvidia_smi_gives_each_gpus_link(judge, write, card, verdict, gigabytes_per_s):
    record = judge(write([Card(0x17), card]))
    assert verdicts(record) == {"0000:17:00.0": "ok", "0000:af:00.0": verdict}
    link = record.links[1]
    assert (link.current.generation, link.current.width) == card.current
    assert (link.capable, round(link.path_bytes_per_s / 1e9, 1)) == (Link(16, 16), gigabytes_per_s)
    is_unchecked = "speed unchecked" in next(record_view(record)).text
    assert is_unchecked == (verdict in ("idle", "slot-limited"))
    assert b"1320221000" not in encode_record(record)


def test_csv_without_a_header_or_addresses_is_read_by_its_command(judge):
    fields = "pcie.link.gen.current,pcie.link.gen.max,pcie.link.width.current,pcie.link.width.max"
    paste = f"$ nvidia-smi --query-gpu={fields} --format=csv,noheader\n4, 4, 16, 16\n4, 4, 8, 16\n"
    assert verdicts(judge(paste)) == {"#0": "ok", "#1": "unknown"}
    listed = "17:00.0 3D controller: NVIDIA A\n98:00.0 3D controller: NVIDIA A\n"
    assert verdicts(judge(listed + paste)) == {"0000:17:00.0": "ok", "0000:98:00.0": "unknown"}


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        lambda text: text.replace(", ", ";"),
        lambda text: text.replace(", ", "\t"),
        lambda text: '"' + text.replace(", ", '","').replace("\n", '"\n"')[:-1],
        str.strip,
        lambda text: text + ",,,,,,,,\n",
        lambda text: f"{text}\nThanks, from node 2",
    ],
    ids=range(7),
)
def test_csv_reads_however_it_was_saved(judge, change):
    record = judge(change(smi_csv([Card(0x17), Card(0x98, (4, 8))])))
    assert verdicts(record) == {"0000:17:00.0": "ok", "0000:98:00.0": "unknown"}


def test_nvidia_smi_grepped_to_its_widths_names_what_it_lacks(judge):
    record = judge(grep(r"Link Width|\dx$", smi_text([Card(1), Card(2, (4, 8))])))
    assert verdicts(record) == {"#0": "unknown", "#1": "unknown"}
    assert "maximum PCIe generation. It shows x8, and a maximum of x16" in said(record)


def test_a_cut_does_not_give_one_gpu_anothers_width(judge):
    first, _, last = smi_text([Card(1), Card(2, (4, 8))]).split("            Link Width")
    record = judge(f"{first}...\n            Link Width{last}")
    assert (record.status, {link.current for link in record.links}) == ("unknown", {None})


def test_gpus_that_nvidia_smi_counts_and_does_not_show_are_missed(judge):
    text = smi_text([Card(1), Card(2), Card(3)])
    assert "1 more GPU than" in said(judge(text[: text.index("GPU 00000000:03")]))
    assert judge(text[: text.index("GPU 00000000:02")]).status == "pass"  # as `-i 0` prints it


@pytest.mark.parametrize(
    "line",
    [
        "Unable to determine the device handle for GPU1: 0000:98:00.0: Unknown Error",
        "NVRM: The NVIDIA GPU 0000:98:00.0\nNVRM: (10de:26b5) has\nNVRM: fallen off the bus",
    ],
)
def test_a_gpu_that_the_driver_has_lost_is_not_a_pass(judge, line):
    record = judge(f"{smi_csv([Card(0x17)])}{line}\n")
    assert (verdicts(record)["0000:98:00.0"], record.status) == ("unknown", "unknown")


def test_nvidia_smis_table_is_refused_with_what_it_lacks(judge):
    with pytest.raises(InputError, match="GPU Link Info"):
        judge("| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15 |\n")


@pytest.mark.parametrize(
    ("log", "verdict", "current"),
    [
        (limited("16.0 GT/s PCIe x1"), "unknown", "Gen4 x1"),
        (limited("8 GT/s x4", "8 GT/s x8", "mlx5_core"), "unknown", "Gen3 x4"),
        (limited("8.0 GT/s PCIe x16", driver="nvidia"), "unknown", "Gen3 x16"),
        (
            f"pci {GPU}: [10de:20b0] type 00 class 0x030200\n{limited('2.5 GT/s PCIe x16')}",
            "idle",
            "Gen1 x16",
        ),
        (f"ice {GPU}: 63.008 Gb/s available PCIe bandwidth (8 GT/s x8 link)\n", "ok", "Gen3 x8"),
    ],
    ids=["narrow", "old kernel", "older slot", "idle", "not limited"],
)
def test_the_kernels_log_gives_the_link_at_boot(judge, log, verdict, current):
    record = judge(log)
    assert [(link.verdict, str(link.current)) for link in record.links] == [(verdict, current)]
    assert "at boot" in said(record)
    assert ("by the link at 0000:00:01.0" in said(record)) == (verdict == "unknown")


def test_a_bug_report_is_one_machine_whose_latest_readings_count(judge):
    log = f"Mar  4 09:12:40 localhost kernel: {limited('2.5 GT/s PCIe x1')}"
    record = judge(bug_report(log, "# node7\n", machine(), smi_text([Card(1, (1, 16))])))
    assert (verdicts(record), record.status) == ({GPU: "ok", DRIVE: "ok"}, "pass")
    assert {link.host for link in record.links} == {None}


def test_a_gpu_that_nvidia_smi_shows_busy_is_not_excused_as_idle(judge):
    record = judge(machine(gpu=(1, 16)) + smi_text([Card(1, (1, 16), utilization=98)]))
    assert verdicts(record)[GPU] == "degraded"


@pytest.mark.parametrize(
    ("logs", "status"),
    [
        ([f"/var/log/messages:\n{XID}"], "fail"),
        ([f"dmesg:\n\n[  9.100000] {XID}"], "fail"),
        ([f"journalctl -b -0:\nquiet\n\njournalctl -b -1:\n{XID}", "dmesg:\n\nquiet\n"], "warn"),
        ([f"dmesg:\n\n{XID.replace('79', '13')}"], "pass"),
    ],
    ids=["undated", "this boot", "an earlier boot", "a program's"],
)
def test_a_bug_reports_xids_count(judge, logs, status):
    record = judge(bug_report(*logs, smi_text([Card(0x17)])))
    assert (record.status, len(findings(record, "gpu.xid"))) == (status, 1)
    assert ("Xid" in next(record_view(record)).text) == (status == "fail")
