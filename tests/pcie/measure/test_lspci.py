import gzip
import io
import random
import re
import textwrap
from contextlib import suppress

import pytest
from rich.console import Console

from benchmarks.rigs.pci import Part, findings, judge_text, lspci_text, port, switch, verdicts
from iopath_bench import InputError
from iopath_bench.core.record_files import encode_record
from iopath_bench.pcie.report.links import record_view
from iopath_bench.report.terminal import draw

CLEAN = lspci_text(
    [
        port((4, 16), Part("gpu", (4, 16), (4, 8))),
        port((3, 4), Part("nvme", (4, 4))),
        port((4, 16), switch((4, 16), port((4, 16), Part("gpu", (4, 16), (1, 16))))),
    ]
)
ANSWER = {
    "0000:01:00.0": "degraded",
    "0000:02:00.0": "slot-limited",
    "0000:03:00.0": "ok",
    "0000:05:00.0": "idle",
}
PLAIN = "".join(line for line in CLEAN.splitlines(True) if line.startswith("0"))
BLOCKS = [f"{block}\n\n" for block in CLEAN.strip().split("\n\n")]


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CLEAN.splitlines())


def with_paths(keep_bus):
    text = CLEAN
    for address, path in {
        "01:00.0": "00:00.0/01:00.0",
        "02:00.0": "00:01.0/02:00.0",
        "03:00.0": "00:02.0/03:00.0",
        "04:00.0": "00:02.0/03:00.0/04:00.0",
        "05:00.0": "00:02.0/03:00.0/04:00.0/05:00.0",
    }.items():
        text = text.replace(
            f"0000:{address} ", f"{path if keep_bus else re.sub('/..:', '/', path)} "
        )
    return text.replace("0000:", "")


FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": f"\ufeff{CLEAN}",
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "spaces": CLEAN.expandtabs(),
    "no-break spaces": CLEAN.expandtabs().replace(" ", "\xa0"),
    "no indentation": each_line(str.strip),
    "indented": each_line(lambda line: f"    {line}"),
    "quoted mail": each_line(lambda line: f"> > {line}"),
    "wrapped mail": each_line(lambda line: line if line[:1] == "0" else textwrap.fill(line, 44)),
    "double spaced": CLEAN.replace("\n", "\n\n"),
    "no blank lines": CLEAN.replace("\n\n", "\n"),
    "no last newline": CLEAN.strip(),
    "prompts": f"root@node:~# lspci -vv\n{CLEAN}root@node:~# ",
    "fenced": f"Here it is:\n```\n{CLEAN.strip()}\n```\nThanks",
    "coloured": CLEAN.replace("LnkSta:", "\x1b[01;31mLnkSta\x1b[m\x1b[K:"),
    "no domain": CLEAN.replace("0000:", ""),
    "upper case": re.sub(r"(?m)^\S+", lambda match: match[0].upper(), CLEAN),
    "names only": re.sub(r" \[[0-9a-f:]{4,9}\](?=[: ](?!Exp))(?<!\[60\])", "", CLEAN),
    "numbers only": re.sub(r"(?m)^(\S+) .*?\[(\w{4})\]: .*\[(\w+:\w+)\]", r"\1 \2: \3", CLEAN),
    "no pci.ids": re.sub(
        r"(?m)^(\S+) .*?\[(\w{4})\]: .*\[(\w+:\w+)\]", r"\1 Class \2: Device \3", CLEAN
    ),
    "no markers": CLEAN.replace(" (ok)", ""),
    "wrong markers": CLEAN.replace("(ok)", "(downgraded)"),
    "hex rows": CLEAN.replace("\n\n", "\n00: de 10 b0 20 06 04\n10: 00 00 00 00 0c 00\n\n"),
    "messages": CLEAN.replace("\tNUMA", "pcilib: sysfs_read_vpd: read failed: I/O error\n\tNUMA"),
    "paths": with_paths(keep_bus=False),
    "paths with buses": with_paths(keep_bus=True),
    "bug report": f"[ 1.0] pci 0000:01:00.0: up\n\n/usr/bin/lspci -nn\n\n{PLAIN}\n____\n\n"
    f"/usr/bin/lspci -nnDvvv\n\n{CLEAN}\n____\n\n/usr/bin/lspci\n\n{PLAIN}\n____\n",
    "later grep": f"{CLEAN}$ lspci\n{PLAIN}$ lspci -vv | grep Lnk\n\tLnkSta: Speed 5GT/s, Width x2",
    "twice, and the later counts": CLEAN.replace("x8 (ok)", "x16 (ok)") + CLEAN,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_answer(form, tmp_path):
    record = judge_text(FORMS[form], tmp_path)
    assert verdicts(record) == ANSWER
    assert not record.pci.cut_off


@pytest.mark.parametrize(
    ("block", "verdict", "status"), [(3, "unknown", "unknown"), (7, "idle", "pass")]
)
def test_one_device_alone_is_judged_as_far_as_it_can_be(block, verdict, status, tmp_path):
    record = judge_text(BLOCKS[block].strip(), tmp_path)
    assert (list(verdicts(record).values()), record.status) == ([verdict], status)


def test_a_port_further_up_does_not_stand_in_for_a_missing_one(tmp_path):
    narrow = BLOCKS[7].replace("x16 (ok)", "x8 (ok)")
    assert verdicts(judge_text(BLOCKS[2] + narrow, tmp_path)) == {"0000:05:00.0": "unknown"}


def test_a_drive_that_only_the_plain_listing_shows_is_unknown(tmp_path):
    record = judge_text(PLAIN + BLOCKS[7], tmp_path)
    assert (verdicts(record)["0000:02:00.0"], record.status) == ("unknown", "unknown")


def test_text_cut_anywhere_before_the_last_link_never_passes(tmp_path):
    healthy = CLEAN.replace("x8 (ok)", "x16 (ok)")
    for end in range(len(BLOCKS[0]), healthy.rindex("LnkSta:") + 38, 53):
        assert judge_text(healthy[:end], tmp_path).status == "unknown", healthy[:end][-80:]


def test_text_that_lost_its_beginning_never_passes(tmp_path):
    record = judge_text(CLEAN[CLEAN.index("0000:02:00.0") - 400 :].replace("x8", "x16"), tmp_path)
    assert (record.pci.cut_off, record.status) == (True, "unknown")


def test_text_filtered_down_to_its_link_lines_never_passes(tmp_path):
    lines = CLEAN.replace("x8 (ok)", "x16 (ok)").splitlines(True)
    record = judge_text("".join(one for one in lines if re.search("^0|Lnk", one)), tmp_path)
    assert record.status == "unknown"
    assert findings(record, "links.filtered")


def test_an_earlier_listing_with_fewer_lanes_is_not_passed_over(tmp_path):
    record = judge_text(CLEAN + CLEAN.replace("x8 (ok)", "x16 (ok)"), tmp_path)
    assert "shows Gen4 x8" in findings(record, "link.listed-twice")[0].message


def test_serial_numbers_stay_out_of_the_record(tmp_path):
    assert b"9a-bc" not in encode_record(judge_text(CLEAN, tmp_path))


def mutated(rng):
    lines = CLEAN.splitlines(True)
    for _ in range(rng.randint(1, 30)):
        at, other = rng.randrange(len(lines)), rng.choice(lines)
        junk = rng.choice(
            ["0", "63", "255", "00", "01", "03", "ff", "9" * 5000, "\x00", "é", "[/b]"]
        )
        lines[at] = rng.choice(
            [
                "",
                other,
                lines[at][: rng.randrange(len(lines[at]) + 1)],
                re.sub(
                    r"\d+", lambda m, junk=junk: junk if rng.random() < 0.4 else m[0], lines[at]
                ),
            ]
        )
    return "".join(lines)


def test_mutated_text_gives_a_report_or_a_clear_error(tmp_path):
    rng, reports, console = random.Random(0), 0, Console(file=io.StringIO())
    for _ in range(100):
        with suppress(InputError):
            record = judge_text(mutated(rng), tmp_path, show_all=rng.random() < 0.5)
            encode_record(record)
            with console.capture() as drawn:
                console.print(draw(list(record_view(record))))
            reports += record.status.upper() in drawn.get()
    assert reports > 75
