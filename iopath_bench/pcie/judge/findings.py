"""Which link verdicts become findings, and which of those set the record's status."""

from collections.abc import Iterator

from iopath_bench.core.findings import Finding, Status
from iopath_bench.pcie.judge import devices
from iopath_bench.pcie.judge.explanations import explain
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.verdicts import faulty_hop_above
from iopath_bench.pcie.record import BRIDGE_CLASS, DeviceLink, PciDevice


def link_findings(topology: Topology, links: list[DeviceLink]) -> Iterator[Finding]:
    """One for each link that is not plainly fine, however many functions share it."""
    paths = {link.address: topology.path(topology.devices[link.address]) for link in links}
    essential_paths = [paths[link.address] for link in links if link.essential]
    culprits = {hop.device.address for hop in map(faulty_hop_above, essential_paths) if hop}
    for link in one_for_each_link(links):
        path, device = paths[link.address], topology.devices[link.address]
        if link.essential:
            yield from _speed_lock(path[0])
        is_uplink = link.address in topology.essentials_by_switch
        if link.essential or is_uplink:
            yield from _earlier_listing(path[0])
        if link.verdict == "ok" or not (link.essential or _is_faulty(link, device, is_uplink)):
            continue
        message, fix = explain(link.verdict, path)
        status = _weight(link, device, is_uplink, link.judged_at in culprits)
        if link.verdict == "degraded" and status is None:
            message += " It holds no GPU, drive or fast NIC back."
            fix = "built-in links are often narrow by design. If this one is not, reseat it."
        yield Finding(
            id=f"link.{link.verdict}",
            status=status or ("unknown" if link.verdict == "unknown" else "warn"),
            subject=devices.subject_of(device),
            message=message,
            fix=fix,
            advisory=status is None,
        )


def _is_faulty(link: DeviceLink, device: PciDevice, is_uplink: bool) -> bool:
    is_dead_switch = device.role == "upstream-port" and device.unreadable == "all-ones"
    is_in_doubt = link.verdict == "unknown" and (is_uplink or device.boot_bottleneck is not None)
    return link.verdict == "degraded" or is_in_doubt or is_dead_switch


def _weight(
    link: DeviceLink, device: PciDevice, is_uplink: bool, is_culprit: bool
) -> Status | None:
    """What this link gives the record's status; `None` where it only advises."""
    if link.verdict == "unknown":
        if link.kind == "gpu" or devices.holds_data(device) or devices.is_unidentified(device):
            return "unknown"
        if link.essential and device.current:  # a fast NIC that may be short of its capability
            return "unknown"
        # Lines that say "(downgraded)" are longer, and so the first to be cut.
        if (link.essential or is_uplink) and device.excerpt:
            return "unknown"
        is_dead_nic = link.essential and device.unreadable in ("all-ones", "no-lanes")
        return "warn" if is_uplink or is_dead_nic else None
    if link.essential or is_culprit:
        return link.status
    # Each device below still has its own speed, but together they have less.
    return "warn" if (link.oversubscription or 0) > 1 else None


def silent_ports(topology: Topology) -> Iterator[Finding]:
    parents = {device.parent for device in topology.devices.values()}
    for port in topology.devices.values():
        is_bridge = port.is_port and port.class_code == BRIDGE_CLASS
        if is_bridge and port.address not in parents and devices.has_a_partner(port):
            yield Finding(
                id="link.no-device",
                status="warn",
                subject=devices.subject_of(port),
                message=f"its link is up at {port.current}, but no device is listed behind it.",
                fix="if a card belongs there, it has dropped off the bus: see `dmesg`.",
                advisory=True,
            )


def one_for_each_link(links: list[DeviceLink]) -> list[DeviceLink]:
    """Of the functions that share a link, the one that matters stands for all."""
    chosen: dict[tuple[str | None, str], DeviceLink] = {}
    for link in sorted(links, key=lambda link: not link.essential):
        if link.judged_at:
            chosen.setdefault((link.host, link.judged_at), link)
    return list(chosen.values())


def _speed_lock(hop: Hop) -> Iterator[Finding]:
    """Many healthy ports have this bit set, and a GPU can still raise its own speed."""
    if hop.gpu and hop.may_be_idling and hop.port and hop.port.speed_changes_disabled:
        yield Finding(
            id="link.speed-lock",
            status="warn",
            subject=devices.subject_of(hop.gpu),
            message="its port may not change speed by itself (SpeedDis+), so what looks like "
            "idling could be stuck.",
            fix="recheck under load: `iopath check-links --under-load`.",
            advisory=True,
        )


def _earlier_listing(hop: Hop) -> Iterator[Finding]:
    earlier, now = hop.device.listed_earlier_at, hop.device.current
    was_held_down = any(end and end.held_down_earlier for end in (hop.device, hop.port))
    may_have_idled = hop.gpu is not None and not was_held_down
    if earlier and now and (earlier.width < now.width or not may_have_idled):
        yield Finding(
            id="link.listed-twice",
            status="unknown",  # it may have recovered, or be another machine's
            subject=devices.subject_of(hop.gpu or hop.device),
            message=f"judged at {now}, but another listing here shows {earlier}.",
            fix="give only the latest listing or, for several machines, put a line such as "
            "`== node01 ==` above each one's part.",
        )
