"""What was looked at. Finding no fault is a pass only if something was, and all of it was there."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pcie.judge.findings import one_for_each_link
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import CAPTURE_COMMAND, DeviceLink, Kind, PciTree, Verdict

_NOUNS: dict[Kind, str] = {
    "gpu": "GPU",
    "nvme": "NVMe drive",
    "nic": "fast NIC",
    "other": "storage controller",
}
_UNIDENTIFIED = "unidentified device"
_CAPTURE = (
    f"save it again with `{CAPTURE_COMMAND} > lspci.txt`, or run `iopath check-links` on that "
    "machine, which needs no root."
)


def coverage_findings(tree: PciTree, links: list[DeviceLink]) -> Iterator[Finding]:
    """At least one, and first the one that says the most."""
    gaps = list(_gaps(tree, links))
    yield from gaps
    if any(link.verdict not in ("no-link", "unknown") for link in links):
        yield Finding(id="links.judged", status="pass", subject="PCIe links", message=_tally(links))
    elif not gaps:
        yield _why_none(tree, links)


def _gaps(tree: PciTree, links: list[DeviceLink]) -> Iterator[Finding]:
    excerpts = (one.excerpt for one in tree.devices if one.excerpt and not one.is_port)
    lacks = dict.fromkeys(line for excerpt in excerpts for line in excerpt.lacks)
    if tree.cut_off:
        message = "the text is cut off, so devices or their links are missing."
        yield _unknown("links.cut-off", message, _CAPTURE)
    elif lacks and all(link.verdict in ("no-link", "unknown") for link in links):
        message = f"no link can be judged: the text lacks {units.series(list(lacks))}."
        yield _unknown("links.incomplete", message, _CAPTURE)
    elif tree.lacks_buses:
        message = (
            'the text lacks the bridges\' "Bus:" lines, so no link above a device was checked.'
        )
        yield _unknown("links.filtered", message, _CAPTURE)
    if tree.missing_gpus:
        message = (
            f"nvidia-smi counts {units.count(tree.missing_gpus, 'more GPU')} than the text shows."
        )
        yield _unknown("links.gpus-missing", message, _CAPTURE)


def scope_findings(tree: PciTree, topology: Topology) -> Iterator[Finding]:
    """What a pass on saved text does not cover."""
    paths = [
        path for path in map(topology.path, topology.essentials) if path[0].verdict != "unknown"
    ]
    if paths and "kernel-log" in tree.sources:
        yield _note("links.boot-log", "the kernel's log gives a link as it was at boot, not now.")
    rootless = sum(path[-1].port is None or path[-1].port.role != "root-port" for path in paths)
    if rootless and tree.sources != ("kernel-log",) and not tree.lacks_buses:
        message = (
            f"the text shows no root port above {units.count(rootless, 'device')}, so a slower "
            "link on the way to the CPU would go unseen."
        )
        yield _note("links.no-root-port", message)


def unchecked_speeds(links: list[DeviceLink]) -> str:
    """A GPU that is stuck at a low speed looks just like an idle one. As a clause, or empty."""
    idle = sum(map(_is_idle, one_for_each_link(links)))
    return f"; speed unchecked on {units.count(idle, 'idle GPU')}" if idle else ""


def _is_idle(link: DeviceLink) -> bool:
    if link.kind != "gpu" or link.verdict not in ("idle", "slot-limited", "upstream-limited"):
        return False
    ends = [end.gts for end in (link.capable, link.port_capable) if end]
    return link.current is not None and link.current.gts < min(ends)


def _tally(links: list[DeviceLink]) -> str:
    distinct = one_for_each_link(links)
    essential = [link for link in distinct if link.essential]
    if not essential:
        others = units.count(len(distinct), "other link")
        return f"no GPU, drive or fast NIC has a link of its own here; {others} checked."
    nouns = Counter(map(_noun, essential))
    verdicts = Counter(link.verdict for link in essential)
    in_order = (*_NOUNS.values(), _UNIDENTIFIED)
    what = units.series([units.count(nouns[noun], noun) for noun in in_order if nouns[noun]])
    how = ", ".join(f"{verdicts[one]} {one}" for one in get_args(Verdict) if verdicts[one])
    return f"{what}: {how}{unchecked_speeds(links)}."


def _noun(link: DeviceLink) -> str:
    return _UNIDENTIFIED if link.kind == "other" and not link.name else _NOUNS[link.kind]


def _why_none(tree: PciTree, links: list[DeviceLink]) -> Finding:
    if not tree.devices and "sysfs" not in tree.sources:
        return _unknown("links.not-shown", "the text shows no device or link.", _CAPTURE)
    reasons = {device.unreadable for device in tree.devices}
    if not any(device.current for device in tree.devices) and "unknown-speed" not in reasons:
        if "denied" in reasons:
            message = 'there are no link lines, because lspci ran without root ("<access denied>").'
            return _unknown("links.denied", message, _CAPTURE)
        if "not-shown" in reasons and tree.sources == ("lspci",):
            message = "there are no link lines: lspci prints them only with -vv."
            return _unknown("links.not-shown", message, _CAPTURE)
    if any(link.verdict == "unknown" for link in links):
        return _unknown("links.unreadable", "no PCIe link could be judged.", None)
    return _unknown(
        "links.none",
        "there are no PCIe links to check, as is usual in a virtual machine.",
        "to check the hardware under it, run `iopath check-links` on the host.",
    )


def _note(finding_id: str, message: str) -> Finding:
    fix = f"check the whole tree: `{CAPTURE_COMMAND}` on the machine itself, not in a guest."
    return Finding(
        id=finding_id, status="pass", subject="PCIe links", message=message, fix=fix, advisory=True
    )


def _unknown(finding_id: str, message: str, fix: str | None) -> Finding:
    return Finding(id=finding_id, status="unknown", subject="PCIe links", message=message, fix=fix)
