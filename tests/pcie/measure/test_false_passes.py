"""A fault stays in sight, however the text around it is joined, labelled or cut."""

import quopri
import re

import pytest

from benchmarks.rigs.pci import findings, verdicts
from iopath_bench.core.paste import split_by_host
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
    prefixed,
    said,
)
from tests.support.nvidia_smi import Card, smi_csv, smi_text

SOUND, SLOW = machine(), machine(drive=(1, 4))
FULL_NIC = "ice 0000:05:00.0: 63.008 Gb/s available PCIe bandwidth (8.0 GT/s PCIe x8 link)\n"


def hosts(record):
    return {host.subject: host.status for host in findings(record, "links.host")}


@pytest.mark.parametrize(
    ("opening", "first", "second"),
    [
        ("== {} ==\n", "gpu01", "gpu02"),
        ("On {}:\n", "trn1", "trn2"),
        ("[{}]\n", "trn1", "trn2"),
        ("Host: {}\n", "alpha", "beta"),
        ("{}: ", "trn1", "trn2"),
        ("{}$ sudo lspci -vv\n", "alpha", "beta"),
        ("+ ssh {} lspci -vv\n", "alpha", "beta"),
        ("me@login:~$ srun -N1 -w {} lspci -vv\n", "alpha", "beta"),
        ("me@login:~$ kubectl exec -it {} -- lspci -vv\n", "alpha", "beta"),
    ],
)
def test_a_slow_link_fails_on_the_host_named_above_it(judge, opening, first, second):
    record = judge(opening.format(first) + SLOW + opening.format(second) + SOUND)
    assert hosts(record) == {first: "fail", second: "pass"}


@pytest.mark.parametrize(
    "prefix", ["{}:", "{}\t", "root@{}: ", "{}/lspci.txt:", "{} ", "{},", "({}) ", "[{}:7] "]
)
def test_a_slow_link_fails_on_the_host_named_before_each_line(judge, prefix):
    outputs = {"trn1": SLOW, "trn2": SOUND}
    record = judge(
        "".join(prefix.format(h) + line for h in outputs for line in outputs[h].splitlines(True))
    )
    assert {name[:4]: one for name, one in hosts(record).items()} == {
        "trn1": "fail",
        "trn2": "pass",
    }


@pytest.mark.parametrize("command", ["./check", "cat *.txt", "pdsh -N -a lspci -vv"])
def test_a_prompt_does_not_make_two_listings_one_machines(judge, command):
    assert judge(f"me@login:~$ {command}\n{SLOW}{SOUND}").status == "unknown"


@pytest.mark.parametrize(
    ("paste", "silent"),
    [
        (f"== trn1 ==\n{SOUND}== trn2 ==\n", "trn2"),
        (f"{SOUND}ssh: connect to host trn2 port 22: No route to host\n", "trn2"),
        (labelled("alpha", SOUND) + "beta: sudo: a password is required\n", "beta"),
    ],
    ids=["title", "ssh", "pdsh"],
)
def test_a_host_that_did_not_answer_is_unknown(judge, paste, silent):
    assert hosts(judge(paste))[silent] == "unknown"


@each_format
@pytest.mark.parametrize(
    ("earlier", "status"),
    [
        (Card(1, (1, 16), utilization=98), "unknown"),
        (Card(1, (3, 16), (3, 16)), "unknown"),
        (Card(1, (1, 16)), "pass"),
    ],
    ids=["busy", "older slot", "idle"],
)
def test_a_gpu_that_was_slower_is_excused_only_if_it_may_have_idled(judge, write, earlier, status):
    assert judge(write([earlier]) + write([Card(1)])).status == status


def test_a_gpu_that_its_port_held_down_is_not_excused(judge):
    pinned = machine(gpu=(1, 16)).replace("Target Link Speed: 16", "Target Link Speed: 2.5")
    assert judge(pinned + SOUND).status == "unknown"


@pytest.mark.parametrize(
    "line",
    [
        f"{GPU} 3D controller: NVIDIA A (rev ff) (prog-if ff)\n\t!!! Unknown header type 7f\n\n",
        f"Unable to determine the device handle for GPU{GPU}: Unknown Error\n",
    ],
    ids=["all ones", "lost"],
)
def test_a_sound_listing_does_not_hide_a_dead_gpu(judge, line):
    assert verdicts(judge(line + SOUND)) == {GPU: "unknown", DRIVE: "ok"}


def test_a_gpu_that_fell_off_the_bus_is_missed(judge):
    record = judge(f"{smi_text([Card(2)])}NVRM: GPU {GPU}: GPU has fallen off the bus.\n")
    assert verdicts(record) == {GPU: "unknown", DRIVE: "ok"}


@pytest.mark.parametrize(
    "narrow",
    [
        f"3b:00.0 Ethernet controller: Mellanox Technologies MT28800\n{NARROW}",
        limited("16.0 GT/s PCIe x8", driver="mlx5_core"),
        limited("16.0 GT/s PCIe x8", driver="mlx5_core").partition(" at ")[0] + "\n",
    ],
    ids=["lspci", "kernel", "cut line"],
)
def test_a_narrow_nic_beside_a_sound_one_is_not_a_pass(judge, narrow):
    record = judge(narrow + FULL_NIC)
    assert (record.status, "Gen4 x8" in said(record)) == ("unknown", True)


@pytest.mark.parametrize(
    ("ending", "shown"), [("8  <-- this one, slow", "Gen4 x8"), ("eight", "None"), (None, "None")]
)
def test_a_csv_row_that_was_edited_or_cut_is_not_dropped(judge, ending, shown):
    start = smi_csv([Card(1), Card(2, (4, 8))]).removesuffix(", 8\n")
    record = judge(f"{start}, {ending}\n" if ending else f"{start}\n")
    assert (verdicts(record)[DRIVE], str(record.links[1].current)) == ("unknown", shown)


def test_nvidia_smi_reads_with_its_padding_gone_and_a_figure_pointed_at(judge):
    record = judge(re.sub(" +:", ":", smi_text([Card(1, (4, 8))])).replace(" 8x", " 8x <--"))
    assert "Gen4 x8 of Gen4 x16" in said(record)


def test_a_grep_that_names_only_the_ports_keeps_a_narrow_link_below_one(judge):
    record = judge(grep("bridge|Bus:|LnkCap:|LnkSta:", machine(gpu=(4, 8))))
    assert (record.status, "Gen4 x8 of Gen4 x16" in said(record)) == ("unknown", True)


def test_each_line_of_a_table_of_links_keeps_its_own_figures(judge):
    rows = {"00:03.1": FULL, "00:03.2": NARROW}
    table = "".join(f"{at}  {' '.join(lines.splitlines())}\n" for at, lines in rows.items())
    record = judge(f"{table}\n00:03.2  DevCap2: AtomicOpsCap: Routing+\n")
    assert (verdicts(record), record.status) == (
        {"0000:00:03.1": "ok", "0000:00:03.2": "unknown"},
        "unknown",
    )


@pytest.mark.parametrize(
    "paste",
    [
        "".join(f"Card: {at} 3D controller: NVIDIA A\n{FULL}" for at in (GPU, DRIVE)),
        SOUND.replace(f"{GPU} ", f"# A100\n{GPU} "),
        f"{SOUND}nvidia-smi: pcie.link.gen.max = 4\n",
    ],
    ids=["caption", "model", "tool"],
)
def test_other_names_are_not_taken_for_hosts(judge, paste):
    record = judge(paste)
    assert (verdicts(record), record.status) == ({GPU: "ok", DRIVE: "ok"}, "pass")


def test_a_mails_source_is_decoded(judge):
    for text in (SLOW, limited("16.0 GT/s PCIe x1")):
        assert judge(quopri.encodestring(text.encode()).decode()).links == judge(text).links


def test_a_name_with_no_number_is_a_host_if_it_leads_a_whole_listing(judge):
    paste = prefixed("alpha ", SLOW) + prefixed("beta ", SOUND)
    assert hosts(judge(paste)) == {"alpha": "fail", "beta": "pass"}


@pytest.mark.parametrize(
    "paste",
    [
        prefixed("before ", FULL) + prefixed("after ", FULL),
        prefixed("gpu0 ", FULL) + prefixed("gpu1 ", FULL),
        FULL_NIC.replace("ice", "mlx5_core") * 12,
        re.sub(r"(?m)^ +", "", smi_text([Card(bus) for bus in range(1, 9)])),
        smi_csv([Card(1), Card(2)]).replace("NVIDIA A100-PCIE-40GB", "T4"),
        "[file1]\nrw=read\n[file2]\n[file3]\nfile2: (g=0): rw=read\nfile3: (g=0): rw=read\n",
        "disk1 read: (g=0): rw=read\ndisk1 read: (groupid=0, jobs=1): err= 0\n",
    ],
    ids=["captions", "devices", "driver", "unindented", "first cell", "job file", "job name"],
)
def test_other_leading_words_are_not_hosts(paste):
    assert [part.host for part in split_by_host(paste)] == [None]


@pytest.mark.parametrize("listing", [SOUND, smi_text([Card(1), Card(2)])], ids=["lspci", "smi"])
def test_a_sound_link_does_not_hide_that_its_gpu_fell_off_the_bus(judge, listing):
    record = judge(f"{listing}NVRM: GPU {GPU}: GPU has fallen off the bus.\n")
    assert (record.status, verdicts(record)) == ("unknown", {GPU: "unknown", DRIVE: "ok"})
    assert not findings(record, "link.no-device")


def test_a_gpu_that_fell_off_the_bus_in_an_earlier_boot_is_judged_as_it_is_now(judge):
    logs = (
        f"journalctl -b -0:\nquiet\njournalctl -b -1:\nNVRM: GPU at {GPU} has fallen off the bus."
    )
    assert judge(f"{SOUND}{logs}\n").status == "pass"


def test_a_nic_that_is_newer_than_lspci_is_said_to_be(judge):
    lines = FULL.replace("16GT/s", "unknown")
    nics = "".join(f"{at} Ethernet controller: Mellanox MT28841\n" for at in (GPU, DRIVE))
    record = judge(f"{nics}\nlspci -s {GPU} -vvv | grep Width\n{lines}")
    assert "newer than the program" in said(record)
    assert "no link lines" not in said(record)


def test_an_old_drivers_complaint_of_a_slow_link_is_read(judge):
    record = judge(
        f"ixgbe {GPU}: (Speed:5.0GT/s, Width: x4, Encoding Loss:20%)\n"
        f"ixgbe {GPU}: This is not sufficient for optimal performance of this card.\n"
    )
    assert (record.status, "Gen2 x4 at boot" in said(record)) == ("unknown", True)


def test_a_host_that_gave_nothing_for_the_same_command_is_unknown(judge):
    paste = f"me@trn1:~$ ./check\n{SOUND}me@trn2:~$ ./check\nme@trn3:~$ uptime\n"
    assert hosts(judge(paste)) == {"trn1": "pass", "trn2": "unknown"}


def test_a_link_with_no_first_line_is_not_taken_for_the_port_that_follows_it(judge):
    port = "Capabilities: [40] Express (v2) Root Port (Slot+), MSI 00\n"
    record = judge(f"{NARROW}{port}{FULL}")
    assert (record.status, "Gen4 x8 of Gen4 x16" in said(record)) == ("unknown", True)


def test_a_csv_row_that_is_cut_before_its_figures_is_not_dropped(judge):
    assert judge(f"{smi_csv([Card(1)])}NVIDIA H100, ").status == "unknown"
