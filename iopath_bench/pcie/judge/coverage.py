"""What was looked at. Finding no fault is a pass only if something was, and all of it was there."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.pcie.devices import NOUNS
from iopath_bench.pcie.judge.explanations import SAVE_AGAIN
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import (
    CAPTURE_COMMAND,
    DeviceLink,
    PciTree,
    Verdict,
    one_for_each_link,
)

SUBJECT = "PCIe links"
_CONTROLLER, _UNIDENTIFIED = "storage controller", "unidentified device"


def coverage_findings(tree: PciTree, links: list[DeviceLink]) -> list[Finding]:
    """At least one, and first the one that says the most."""
    has_a_verdict = any(link.verdict not in ("no-link", "unknown") for link in links)
    gaps = [_unknown(*gap) for gap in _gaps(tree, has_a_verdict)]
    if has_a_verdict:
        return [*gaps, Finding("links.judged", "pass", SUBJECT, _tally(links))]
    return gaps or [_why_none(tree, links)]


def _gaps(tree: PciTree, has_a_verdict: bool) -> Iterator[tuple[str, str]]:
    excerpts = (one.excerpt for one in tree.devices if one.excerpt and not one.is_port)
    lacks = dict.fromkeys(line for excerpt in excerpts for line in excerpt.lacks)
    if tree.cut_off:
        yield "links.cut-off", "the text is cut off, so devices or their links are missing."
    elif lacks and not has_a_verdict:
        yield "links.incomplete", f"no link can be judged: the text lacks {units.series(lacks)}."
    elif tree.lacks_buses:
        lines = 'the bridges\' "Bus:" lines'
        yield "links.filtered", f"the text lacks {lines}, so no link above a device was checked."
    if tree.missing_gpus:
        more = units.count(tree.missing_gpus, "more GPU")
        yield "links.gpus-missing", f"nvidia-smi counts {more} than the text shows."


def _why_none(tree: PciTree, links: list[DeviceLink]) -> Finding:
    if not tree.devices and "sysfs" not in tree.sources:
        return _unknown("links.not-shown", "the text shows no device or link.")
    reasons = {device.unreadable for device in tree.devices}
    if not any(device.current for device in tree.devices) and "unknown-speed" not in reasons:
        if "denied" in reasons:
            message = 'there are no link lines, because lspci ran without root ("<access denied>").'
            return _unknown("links.denied", message)
        if "not-shown" in reasons and tree.sources == ("lspci",):
            message = "there are no link lines: lspci prints them only with -vv."
            return _unknown("links.not-shown", message)
    if any(link.verdict == "unknown" for link in links):
        return _unknown("links.unreadable", "no PCIe link could be judged.", None)
    message = "there are no PCIe links to check, as is usual in a virtual machine."
    fix = "to check the hardware under it, run `iopath check-links` on the host."
    return _unknown("links.none", message, fix)


def _unknown(finding_id: str, message: str, fix: str | None = SAVE_AGAIN) -> Finding:
    return Finding(finding_id, "unknown", SUBJECT, message, fix)


def _tally(links: list[DeviceLink]) -> str:
    distinct = one_for_each_link(links)
    essential = [link for link in distinct if link.essential]
    if not essential:
        others = units.count(len(distinct), "other link")
        return f"no GPU, drive or fast NIC has a link of its own here; {others} checked."
    nouns = Counter(NOUNS.get(k.kind, _CONTROLLER if k.name else _UNIDENTIFIED) for k in essential)
    verdicts = Counter(link.verdict for link in essential)
    in_order = (*NOUNS.values(), _CONTROLLER, _UNIDENTIFIED)
    what = units.series(units.count(nouns[noun], noun) for noun in in_order if nouns[noun])
    how = ", ".join(f"{verdicts[one]} {one}" for one in get_args(Verdict) if verdicts[one])
    return f"{what}: {how}{unchecked_speeds(links)}."


def unchecked_speeds(links: list[DeviceLink]) -> str:
    """A GPU that is stuck at a low speed looks just like an idle one. As a clause, or empty."""
    idle = sum(map(_is_idle, one_for_each_link(links)))
    return f"; speed unchecked on {units.count(idle, 'idle GPU')}" if idle else ""


def _is_idle(link: DeviceLink) -> bool:
    if link.kind != "gpu" or link.verdict not in ("idle", "slot-limited", "upstream-limited"):
        return False
    ends = [end.gts for end in (link.capable, link.port_capable) if end]
    return link.current is not None and link.current.gts < min(ends)


def scope_findings(tree: PciTree, topology: Topology) -> Iterator[Finding]:
    """What a pass on saved text does not cover."""
    paths = map(topology.path, topology.essentials)
    top_ports = [path[-1].port for path in paths if path[0].verdict != "unknown"]
    rootless = sum(port is None or port.role != "root-port" for port in top_ports)
    fix = f"check the whole tree: `{CAPTURE_COMMAND}` on the machine itself, not in a guest."
    if top_ports and "kernel-log" in tree.sources:
        message = "the kernel's log gives a link as it was at boot, not now."
        yield note("links.boot-log", SUBJECT, message, fix)
    if rootless and tree.sources != ("kernel-log",) and not tree.lacks_buses:
        message = (
            f"the text shows no root port above {units.count(rootless, 'device')}, so a slower "
            "link on the way to the CPU would go unseen."
        )
        yield note("links.no-root-port", SUBJECT, message, fix)
