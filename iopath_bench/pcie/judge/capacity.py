"""What the links to a volume's drives carry together."""

from collections import defaultdict

from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.system.record.volume import Volume

Route = tuple[float, list[Hop]]
"""The most that a drive's own port carries, and the PCIe hops from it towards the CPU."""


def link_capacity(volume: Volume, topology: Topology) -> float | None:
    """What the links to all the drives carry together, with shared hops counted once."""
    routes: list[Route] = []
    for drive in volume.drives:
        device = topology.devices.get(drive.pci_address or "")
        path = topology.path(device) if device else []
        if not all(hop.carries for hop in path) or not (path or drive.sata_bytes_per_s):
            return None
        routes.append((drive.sata_bytes_per_s or float("inf"), path))
    return _flow(routes) if routes and volume.medium == "local" else None


def _flow(routes: list[Route]) -> float:
    by_top_hop: dict[Hop, list[Route]] = defaultdict(list)
    for own, path in routes:
        if path:
            by_top_hop[path[-1]].append((own, path[:-1]))
    shared = (min(hop.bytes_per_s, _flow(below)) for hop, below in by_top_hop.items())
    return sum(own for own, path in routes if not path) + sum(shared)
