"""Whole outputs, prefixed, grepped, cut and joined, give the clean answer or a part of it."""

import random
import re

import pytest

from benchmarks.rigs.pci import Part, judge_text, lspci_text, port, switch
from iopath_bench import InputError
from tests.pcie.pastes import clipped, prefixed
from tests.support.nvidia_smi import Card, smi_csv, smi_text, smi_xml

CASES = 80
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))]
PREFIXES = ["", "> ", "2025-03-04T09:12:40Z ", "[   12.345678] ", "    "]
LABELS = [
    "{}: ",
    "[pod/{}/main] ",
    "Mar  4 09:12:40 {} check[7]: ",
    "{} ",
    "{},",
    "({}) ",
    "[{}:41] ",
]
HEADINGS = [
    "--------\n{}\n--------\n",
    "{} | CHANGED | rc=0 >>\n",
    "root@{}:~# ./check\n",
    "[{}]\n",
]
GREPS = [
    r"Lnk",
    r"LnkCap:|LnkSta:",
    r"^\w|Lnk",
    r"^\w|LnkSta:",
    r"^\w|LnkCap:",
    r"^\w|Bus:|Lnk(Cap|Sta):",
    r"^\w|Capabilities|Lnk",
    r"NVIDIA|Lnk(Cap|Sta):",
    r"^GPU|Max|Current",
    r"Max|Current",
    r"Bus Id|Current",
    r"link_",
    r"gpu id|width",
]


def trained(rng, capable):
    generation, width = capable
    return rng.choice([capable] * 5 + [(1, width), (generation, width // 2)])


def any_output(rng):
    if rng.random() < 0.35:
        cards = [Card(bus, trained(rng, (4, 16))) for bus in range(0x17, 0x17 + rng.randint(1, 4))]
        return rng.choice([smi_text, smi_xml, smi_csv])(cards)

    def card():
        kind, capable = rng.choice([("gpu", (4, 16)), ("nvme", (4, 4))])
        return port(capable, Part(kind, capable, trained(rng, capable)))

    uplink = switch((4, 16), card(), card(), current=trained(rng, (4, 16)))
    return lspci_text([card(), port((4, 16), uplink), card()])


def mangled(rng, text):
    """The text, and whether lines were cut from it, which can take a whole device unseen."""
    lines = text.splitlines(True)
    start, end = sorted(rng.choices(range(1, len(lines)), k=2))
    pattern = rng.choice(GREPS)
    return rng.choice(
        [
            (text, False),
            ("".join(line for line in lines if re.search(pattern, line)), False),
            (text[: rng.randrange(len(text))], True),
            ("".join(lines[start:]), True),
            (clipped(text, rng.randint(36, 72)), False),
            ("".join([*lines[:start], rng.choice(["...\n", "[snip]\n"]), *lines[end:]]), True),
        ]
    )


def joined(rng, outputs):
    if rng.random() < 0.4:
        heading = rng.choice(HEADINGS)
        return "".join(heading.format(host) + text for host, text in outputs.items())
    label = rng.choice(LABELS)
    queues = [prefixed(label.format(h), text).splitlines(True) for h, text in outputs.items()]
    turns = [queue for queue in queues for _ in queue]
    return "".join(queue.pop(0) for queue in rng.sample(turns, len(turns)))


def judged(text, folder):
    try:
        return judge_text(text, folder)
    except InputError:
        return None


def figures(link):
    return link.current, link.capable


def check_against(clean, links, status, was_cut):
    truth = {link.address: link for link in clean.links}
    for link in links:
        if link.address not in truth:  # it has no address, and may be a port
            assert link.address.startswith("#")
            assert link.verdict in ("ok", "idle", "unknown")
            continue
        true = truth[link.address]
        assert link.current in (None, true.current)
        assert link.capable in (None, true.capable)
        is_its_own_part = true.verdict == "upstream-limited" and link.verdict in ("ok", "idle")
        assert link.verdict in ("unknown", true.verdict) or is_its_own_part
    assert status != "fail" or clean.status == "fail"
    if status in ("pass", "warn") and clean.status in ("fail", "unknown"):
        at_fault = {link.address for link in clean.links if link.verdict in ("degraded", "unknown")}
        assert was_cut
        assert not at_fault & {link.address for link in links if link.essential}


@pytest.mark.parametrize("seed", SEEDS)
def test_one_hosts_paste_gives_the_clean_answer_or_a_part_of_it(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(CASES):
        whole = any_output(rng)
        text, was_cut = mangled(rng, whole)
        clean, record = judge_text(whole, tmp_path), judged(text, tmp_path)
        dressed = judged(prefixed(rng.choice(PREFIXES), text), tmp_path)
        print(text)  # noqa: T201 (shown on a failure)
        assert (dressed and dressed.links) == (record and record.links)
        if record:
            check_against(clean, record.links, record.status, was_cut)
            assert text != whole or record.links == clean.links


@pytest.mark.parametrize("seed", SEEDS)
def test_joined_hosts_are_each_judged_as_if_alone(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(CASES // 4):
        outputs = {f"trn{number}": any_output(rng) for number in range(rng.randint(2, 4))}
        paste = joined(rng, outputs)
        record = judge_text(prefixed(rng.choice(PREFIXES[:2]), paste), tmp_path)
        alone = {host: judge_text(text, tmp_path) for host, text in outputs.items()}
        assert {(k.host, k.address): (k.verdict, figures(k)) for k in record.links} == {
            (host, k.address): (k.verdict, figures(k)) for host in alone for k in alone[host].links
        }
        statuses = {one.status for one in alone.values()}
        assert record.status == next(
            s for s in ("fail", "unknown", "warn", "pass") if s in statuses
        )


def mangled_hosts(rng, outputs):
    """Each host's output before they are joined, or the whole paste after."""
    if rng.random() < 0.5:
        parts = {host: mangled(rng, text) for host, text in outputs.items()}
        whole_lines = {host: text[: text.rfind("\n") + 1] for host, (text, _) in parts.items()}
        # A host with no line left is not in the paste at all.
        was_cut = any(cut or not text for text, cut in parts.values())
        return joined(rng, whole_lines), was_cut
    paste = joined(rng, outputs)
    pattern = rf"^(?:-+|\[?trn\d\]?|.*>>|root@.*)$|{rng.choice(GREPS[:2])}|Max|Current|link"
    return rng.choice(
        [
            ("".join(one for one in paste.splitlines(True) if re.search(pattern, one)), False),
            (paste[: rng.randrange(len(paste))], True),
            (clipped(paste, rng.randint(44, 100)), False),
        ]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_mangled_hosts_each_give_their_clean_answer_or_a_part_of_it(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(CASES // 2):
        outputs = {f"trn{number}": any_output(rng) for number in range(rng.randint(2, 3))}
        paste, was_cut = mangled_hosts(rng, outputs)
        record = judged(prefixed(rng.choice(PREFIXES[:3]), paste), tmp_path)
        print(paste)  # noqa: T201 (shown on a failure)
        if record is None:
            continue
        clean = {host: judge_text(text, tmp_path) for host, text in outputs.items()}
        statuses = {one.status for one in clean.values()}
        assert record.status != "fail" or "fail" in statuses
        assert was_cut or record.status in ("fail", "unknown") or statuses <= {"pass", "warn"}
        for host in {link.host for link in record.links} - {None, "unnamed host"}:
            own = [link for link in record.links if link.host == host]
            check_against(clean[host], own, None, was_cut)
