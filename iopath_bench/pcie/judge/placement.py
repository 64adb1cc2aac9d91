"""Findings about where devices sit. They inform, and never fail a node: most are its design."""

from collections import Counter
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pcie.judge import devices
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import PciDevice


def placement_findings(topology: Topology) -> Iterator[Finding]:
    yield from _shared_uplinks(topology)
    yield from _remote_drives(topology)
    yield from _redirected_peers(topology)
    yield from _payload_mismatches(topology)


def _advice(name: str, status: Status, subject: str, message: str, fix: str) -> Finding:
    return Finding(
        id=f"topology.{name}",
        status=status,
        subject=subject,
        message=message,
        fix=fix,
        advisory=True,
    )


def _shared_uplinks(topology: Topology) -> Iterator[Finding]:
    """Of nested switches over the same devices, only the tightest uplink is named."""
    tightest: dict[tuple[str, ...], tuple[float, Hop]] = {}
    for address, below in topology.essentials_by_switch.items():
        uplink = topology.hop(topology.devices[address])
        if uplink and (ratio := topology.oversubscription(uplink)):
            group = tuple(device.address for device in below)
            if group not in tightest or ratio > tightest[group][0]:
                tightest[group] = (ratio, uplink)
    for ratio, uplink in tightest.values():
        below = topology.essentials_by_switch[uplink.device.address]
        has_gpu = any(devices.kind_of(device) == "gpu" for device in below)
        if uplink.carries and (ratio > 1 or (has_gpu and any(map(devices.holds_data, below)))):
            nouns = Counter(map(devices.noun_for, below))
            who = units.series([units.count(n, noun) for noun, n in sorted(nouns.items())])
            yield _advice(
                "shared-uplink",
                "pass",
                devices.subject_of(uplink.device),
                f"{who} share a {uplink.carries} uplink, at {ratio:.1f}:1.",
                "this is often the design, and costs only when they all move data to or from the "
                "host at once. If they do, spread them over root ports.",
            )


def _remote_drives(topology: Topology) -> Iterator[Finding]:
    placed = [one for one in topology.essentials if one.numa_node is not None]
    drive_nodes = {one.numa_node for one in placed if devices.kind_of(one) == "nvme"}
    where = units.series(sorted(map(str, drive_nodes)))
    for gpu in placed:
        if devices.kind_of(gpu) == "gpu" and drive_nodes and gpu.numa_node not in drive_nodes:
            yield _advice(
                "numa",
                "warn",
                devices.subject_of(gpu),
                f"on NUMA node {gpu.numa_node}, which has no NVMe drive; those are on {where}.",
                "data may cross between sockets. Keep the loader beside the GPU "
                f"(`numactl --cpunodebind={gpu.numa_node}`), or move a drive there.",
            )


def _redirected_peers(topology: Topology) -> Iterator[Finding]:
    """Only a switch can carry traffic between peers without the CPU, so only its ports matter."""
    seen: set[str] = set()
    for address, below in topology.essentials_by_switch.items():
        if len(below) < 2 or not any(devices.kind_of(device) == "gpu" for device in below):
            continue
        ports = {_port_of(address, device, topology) for device in below}
        redirecting = {port.address for port in ports if port and port.acs_redirect} - seen
        if len(ports) > 1 and redirecting:
            seen |= redirecting
            yield _advice(
                "acs-redirect",
                "warn",
                devices.subject_of(topology.devices[address]),
                "ACS sends traffic between a GPU and its peers here up through the CPU, which "
                "slows GPUDirect and peer-to-peer copies.",
                "on bare metal, switch ACS off in the firmware. Virtual machines need it on.",
            )


def _port_of(switch: str, device: PciDevice, topology: Topology) -> PciDevice | None:
    return next((port for port in topology.ancestors(device) if port.parent == switch), None)


def _payload_mismatches(topology: Topology) -> Iterator[Finding]:
    for hop in topology.essential_hops:
        own, port = hop.device.payload_bytes, hop.port and hop.offered and hop.port.payload_bytes
        if own and port and own != port:
            yield _advice(
                "payload-mismatch",
                "warn",
                devices.subject_of(hop.device),
                f"its largest payload is set to {own} bytes and its port's to {port}. The smaller "
                "end rejects larger packets, and smaller ones waste bandwidth.",
                "update the firmware, or boot with `pci=pcie_bus_safe`.",
            )
