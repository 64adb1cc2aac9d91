"""The PCIe links of the few devices that another command's data crosses."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from iopath_bench.pcie.judge.capacity import link_capacity
from iopath_bench.pcie.judge.findings import link_findings
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.traffic import error_counter_findings
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.measure.live import LinkObserver
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.system.run import Run


class PathLinks:
    def __init__(self, run: Run, settings: LinkSettings) -> None:
        self._run = run
        self._settings = settings
        self._observer = LinkObserver()
        self._addresses: set[str] = set()

    def add_drives(self) -> None:
        """Those of the record's volume, which also gains their links' capacity."""
        if volume := self._run.record.volume:
            topology = self._add({one.pci_address for one in volume.drives if one.pci_address})
            capacity = link_capacity(volume, topology)
            self._run.record.volume = replace(volume, link_bytes_per_s=capacity)

    def local_cpus(self, address: str) -> list[int]:
        return self._observer.sysfs.local_cpus(address)

    def add_busy_gpu(self, address: str) -> None:
        """Call it while data moves, before the GPU can go idle and slow its link."""
        self._observer.read_under_load(address)
        self._observer.accept_readings(address)
        self._add({address})

    def _add(self, addresses: set[str]) -> Topology:
        self._addresses |= addresses
        tree = self._observer.tree(count_errors=False)
        topology = Topology(tree.devices, self._settings.wired_lanes)
        links = judge_links(topology)
        self._run.record.links = [link for link in links if link.address in self._addresses]
        return topology

    def report(self) -> None:
        """A bad link only informs here: the measured speed shows whether it costs anything."""
        tree, links = self._observer.tree(count_errors=True), self._run.record.links
        topology = Topology(tree.devices, self._settings.wired_lanes)
        hops = topology.hops_above(topology.devices[link.address] for link in links)
        findings = [
            *link_findings(topology, links),
            *error_counter_findings(hops, tree.watched_s, self._settings),
        ]
        self._run.add(
            replace(one, advisory=True, status="warn" if one.status == "fail" else one.status)
            for one in findings
        )


@contextmanager
def path_links(run: Run, settings: LinkSettings) -> Iterator[PathLinks]:
    """Watches the links' error counters for as long as the block runs."""
    links = PathLinks(run, settings)
    yield links
    links.report()
