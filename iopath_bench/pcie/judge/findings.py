"""Which link verdicts become findings, and which of those set the record's status."""

from collections.abc import Iterator

from iopath_bench.core.findings import Finding, Status
from iopath_bench.pcie.devices import holds_data, is_unidentified, subject_of
from iopath_bench.pcie.judge.explanations import RECHECK, explain
from iopath_bench.pcie.judge.hops import Hop, faulty_hop_above
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import DeviceLink, PciDevice, one_for_each_link


def link_findings(topology: Topology, links: list[DeviceLink]) -> Iterator[Finding]:
    """One for each link that is not plainly fine, however many functions share it."""
    paths = {link.address: topology.path(topology.devices[link.address]) for link in links}
    culprits = {faulty_hop_above(paths[link.address]) for link in links if link.essential}
    uplinks = {hop.device.address for hop in topology.essentials_by_uplink}
    for link in one_for_each_link(links):
        path, device = paths[link.address], topology.devices[link.address]
        is_uplink = link.address in uplinks
        if link.essential:
            yield from _speed_lock(path[0])
        if link.essential or is_uplink:
            yield from _earlier_listing(path[0])
        if link.verdict == "ok" or not (link.essential or _is_faulty(link, device, is_uplink)):
            continue
        message, fix = explain(link.verdict, path)
        weight = _weight(link, device, is_uplink, path[0] in culprits)
        if link.verdict == "degraded" and weight is None:
            message += " It holds no GPU, drive or fast NIC back."
            fix = "built-in links are often narrow by design. If this one is not, reseat it."
        status = weight or ("unknown" if link.verdict == "unknown" else "warn")
        yield Finding(
            f"link.{link.verdict}", status, subject_of(device), message, fix, advisory=not weight
        )


def _is_faulty(link: DeviceLink, device: PciDevice, is_uplink: bool) -> bool:
    is_dead_switch = device.role == "upstream-port" and device.unreadable == "all-ones"
    is_in_doubt = link.verdict == "unknown" and (is_uplink or device.boot_bottleneck is not None)
    return link.verdict == "degraded" or is_in_doubt or is_dead_switch


def _weight(
    link: DeviceLink, device: PciDevice, is_uplink: bool, is_culprit: bool
) -> Status | None:
    """What this link gives the record's status; `None` where it only advises."""
    if link.verdict != "unknown":
        if link.essential or is_culprit:
            return link.status
        # Each device below still has its own speed, but together they have less.
        return "warn" if (link.oversubscription or 0) > 1 else None
    must_be_known = link.kind == "gpu" or holds_data(device) or is_unidentified(device)
    may_fall_short = link.essential and device.current
    # Lines that say "(downgraded)" are longer, and so the first to be cut.
    may_hide_a_fault = (link.essential or is_uplink) and device.excerpt
    if must_be_known or may_fall_short or may_hide_a_fault:
        return "unknown"
    is_dead_nic = link.essential and device.unreadable in ("all-ones", "no-lanes")
    return "warn" if is_uplink or is_dead_nic else None


def _speed_lock(hop: Hop) -> Iterator[Finding]:
    """Many healthy ports have this bit set, and a GPU can still raise its own speed."""
    if hop.gpu and hop.may_be_idling and hop.port and hop.port.speed_changes_disabled:
        message = (
            "its port may not change speed by itself (SpeedDis+), so what looks like idling "
            "could be stuck."
        )
        subject = subject_of(hop.gpu)
        yield Finding("link.speed-lock", "warn", subject, message, RECHECK, advisory=True)


def _earlier_listing(hop: Hop) -> Iterator[Finding]:
    earlier, now = hop.device.listed_earlier_at, hop.device.current
    was_held_down = any(end and end.held_down_earlier for end in (hop.device, hop.port))
    may_have_idled = hop.gpu is not None and not was_held_down
    if earlier and now and (earlier.width < now.width or not may_have_idled):
        yield Finding(
            "link.listed-twice",
            "unknown",  # it may have recovered, or be another machine's
            subject_of(hop.gpu or hop.device),
            f"judged at {now}, but another listing here shows {earlier}.",
            "give only the latest listing or, for several machines, put a line such as "
            "`== node01 ==` above each one's part.",
        )
