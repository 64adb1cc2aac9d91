"""Findings about where devices sit. They inform, and never fail a node: most are its design."""

from collections import Counter
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.pcie.devices import BRIDGE, holds_data, kind_of, noun_for, subject_of
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.quirks import has_a_partner
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import PciDevice


def placement_findings(topology: Topology) -> Iterator[Finding]:
    for rule in (_shared_uplinks, _remote_drives, _redirected_peers, _payload_mismatches):
        yield from rule(topology)


def silent_ports(topology: Topology) -> Iterator[Finding]:
    parents = {device.parent for device in topology.devices.values()}
    for port in topology.devices.values():
        is_childless = port.is_port and port.class_code == BRIDGE and port.address not in parents
        if is_childless and has_a_partner(port):
            message = f"its link is up at {port.current}, but no device is listed behind it."
            fix = "if a card belongs there, it has dropped off the bus: see `dmesg`."
            yield _advice("link.no-device", port, message, fix)


def _shared_uplinks(topology: Topology) -> Iterator[Finding]:
    """Of nested switches over the same devices, only the tightest uplink is named."""
    nested: dict[tuple[str, ...], dict[Hop, float]] = {}
    for uplink, below in topology.essentials_by_uplink.items():
        if ratio := topology.oversubscription(uplink):
            nested.setdefault(tuple(device.address for device in below), {})[uplink] = ratio
    for ratios in nested.values():
        uplink, ratio = max(ratios.items(), key=lambda item: item[1])
        below = topology.essentials_by_uplink[uplink]
        if ratio > 1 or (_has_a_gpu(below) and any(map(holds_data, below))):
            nouns = sorted(Counter(map(noun_for, below)).items())
            who = units.series(units.count(count, noun) for noun, count in nouns)
            yield note(
                "topology.shared-uplink",
                subject_of(uplink.device),
                f"{who} share a {uplink.carries} uplink, at {ratio:.1f}:1.",
                "this is often the design, and costs only when they all move data to or from the "
                "host at once. If they do, spread them over root ports.",
            )


def _remote_drives(topology: Topology) -> Iterator[Finding]:
    placed = [one for one in topology.essentials if one.numa_node is not None]
    drive_nodes = {one.numa_node for one in placed if kind_of(one) == "nvme"}
    where = units.series(sorted(map(str, drive_nodes)))
    for gpu in placed:
        if kind_of(gpu) == "gpu" and drive_nodes and gpu.numa_node not in drive_nodes:
            yield _advice(
                "topology.numa",
                gpu,
                f"on NUMA node {gpu.numa_node}, which has no NVMe drive; those are on {where}.",
                "data may cross between sockets. Keep the loader beside the GPU "
                f"(`numactl --cpunodebind={gpu.numa_node}`), or move a drive there.",
            )


def _redirected_peers(topology: Topology) -> Iterator[Finding]:
    """Only a switch can carry traffic between peers without the CPU, so only its ports matter."""
    for uplink, below in topology.essentials_by_uplink.items():
        above = (port for device in below for port in topology.ancestors(device))
        ports = {port.address: port for port in above if port.parent == uplink.device.address}
        if len(ports) > 1 and _has_a_gpu(below) and any(p.acs_redirect for p in ports.values()):
            yield _advice(
                "topology.acs-redirect",
                uplink.device,
                "ACS sends traffic between a GPU and its peers here up through the CPU, which "
                "slows GPUDirect and peer-to-peer copies.",
                "on bare metal, switch ACS off in the firmware. Virtual machines need it on.",
            )


def _payload_mismatches(topology: Topology) -> Iterator[Finding]:
    for hop in topology.essential_hops:
        own, port = hop.device.payload_bytes, hop.port and hop.offered and hop.port.payload_bytes
        if own and port and own != port:
            yield _advice(
                "topology.payload-mismatch",
                hop.device,
                f"its MaxPayload is set to {own} bytes and its port's to {port}. The smaller end "
                "rejects larger packets, and smaller ones waste bandwidth.",
                "update the firmware, or boot with `pci=pcie_bus_safe`.",
            )


def _has_a_gpu(devices: list[PciDevice]) -> bool:
    return "gpu" in map(kind_of, devices)


def _advice(finding_id: str, device: PciDevice, message: str, fix: str) -> Finding:
    return Finding(finding_id, "warn", subject_of(device), message, fix, advisory=True)
