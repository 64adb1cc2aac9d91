"""Takes one reading of a job and its node, from outside."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.pipeline.measure.blocking import Blocking
from iopath_bench.pipeline.measure.memory import WorkerMemory
from iopath_bench.pipeline.measure.roles import find_workers
from iopath_bench.system import gpu
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.mounts import Mount, read_mounts
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import DiskSample, GpuSample, NodeSample
from iopath_bench.system.sampling import node
from iopath_bench.system.sampling.process_tree import Process, ProcessTree, allowed_cpus, is_ending

_SURVEY_EVERY_S = 2


@dataclass(kw_only=True)
class Reading:
    time_s: float
    elapsed_s: float
    node: NodeSample
    disks: list[DiskSample]
    gpus: list[GpuSample]
    processes: list[Process] = field(default_factory=list)
    workers: dict[int, int] = field(default_factory=dict)
    """For each, the process that it loads for."""
    host: dict[str, float] = field(default_factory=dict)
    """Since the last reading: `busy_s` and `stolen_s` of the job's CPUs, and `throttled_s`."""
    memory_bytes: dict[int, int] = field(default_factory=dict)
    files: Collection[str] = ()
    """That it waits to read."""
    gpus_of: Mapping[int, Collection[str]] = field(default_factory=dict)
    shared_gpus: Collection[str] = ()


class NodeReader:
    def __init__(self, *, waits_for_traffic: bool = False) -> None:
        self.cpus = node.read_cpus()
        self._time_s: float | None = None
        self._sample_gpus = [
            card.sampler(waits_for_traffic=waits_for_traffic) for card in gpu.cards() or ()
        ]

    def read(self, time_s: float) -> Reading:
        elapsed_s = 0 if self._time_s is None else time_s - self._time_s
        self._time_s, self.cpus = time_s, node.read_cpus()
        return Reading(
            time_s=time_s,
            elapsed_s=elapsed_s,
            node=node.node_sample(time_s, self.cpus),
            disks=node.disk_samples(time_s),
            gpus=[sample(time_s) for sample in self._sample_gpus],
        )


class JobReader:
    def __init__(self, root_pid: int, machine: Machine) -> None:
        self.machine = machine
        """With the job's own CPUs and limits."""
        self.cgroups = Cgroups(pid=root_pid)
        self.are_limits_hidden = False
        self.mounts: list[Mount] = []
        """The job's own, which in a container are not iopath's."""
        self._blocking = Blocking()
        self._root_pid = root_pid
        self._node, self._tree = NodeReader(), ProcessTree()
        self._throttled_s: float | None = None
        self._gpus_of: dict[int, set[str]] = {}
        self._shared_gpus: set[str] = set()
        self._surveyed: Collection[int] = ()
        self._survey_at_s = -math.inf
        self._memory = WorkerMemory()

    def read(self, time_s: float, trainers: Mapping[int, str | None]) -> Reading:
        """`trainers` are those known from inside, each with its GPU's UUID."""
        cpus_before = self._node.cpus
        processes = self._tree.read(self._root_pid)
        reading = self._node.read(time_s)
        reading.files = self._blocking.sample(processes, reading.elapsed_s)
        if time_s >= self._survey_at_s or trainers.keys() != self._surveyed:
            self._survey_at_s, self._surveyed = time_s + _SURVEY_EVERY_S, set(trainers)
            self._survey_gpus(processes, trainers)
            self._survey_limits(processes, trainers)
        reading.processes = processes
        reading.workers = find_workers(processes, trainers or self._gpus_of)
        reading.host = self._host_use(cpus_before)
        reading.memory_bytes = self._memory.read(time_s, list(reading.workers))
        reading.gpus_of, reading.shared_gpus = self._gpus_of, self._shared_gpus
        return reading

    def _survey_limits(self, processes: list[Process], trainers: Collection[int]) -> None:
        """Again and again, as a launcher may move or pin its processes after it starts them."""
        alive = [process.pid for process in processes]
        pids = [pid for pid in alive if pid in trainers or pid in self._gpus_of]
        if not pids and trainers:  # they have ended, and their limits were the job's
            return
        if cpus := set().union(*map(allowed_cpus, pids or alive)):
            cgroups = Cgroups(pid=(pid := (pids or alive)[-1]))
            are_hidden, mounts = cgroups.are_hidden(), read_mounts(Path(f"/proc/{pid}/mountinfo"))
            if is_ending(pid):  # cgroup v1 then shows it in the root, with no limits
                return
            self.cgroups, self.are_limits_hidden, self.mounts = cgroups, are_hidden, mounts
            self.machine = replace(
                self.machine,
                allowed_cpus=sorted(cpus),
                cpu_quota_cores=self.cgroups.cpu_quota_cores(),
                memory_limit_bytes=self.cgroups.memory_limit_bytes(),
            )

    def _survey_gpus(self, processes: list[Process], trainers: Mapping[int, str | None]) -> None:
        cards = {card.address: card for card in gpu.cards() or () if card.address}
        users = {address: card.process_ids() for address, card in cards.items()}
        alive = {process.pid for process in processes}
        self._gpus_of = {}
        for process in processes if cards else ():
            uuid = trainers.get(process.pid)
            own = {address for address, card in cards.items() if uuid and card.uuid() == uuid}
            own = own or {address for address in cards if process.pid in users[address]}
            if (
                not own
                and len(cards) == 1
                and not process.is_forked
                and gpu.is_computing(process.pid)
            ):
                own = set(cards)
            if own:
                self._gpus_of[process.pid] = own
        self._shared_gpus = {
            address
            for address, pids in users.items()
            if (set(pids) - alive if alive.intersection(pids) else len(pids) > len(self._gpus_of))
        }

    def _host_use(self, cpus_before: dict[int, node.CpuTimes]) -> dict[str, float]:
        allowed, used = set(self.machine.allowed_cpus), {}
        before, now = (node.total_of(cpus, allowed) for cpus in (cpus_before, self._node.cpus))
        if before and now:
            used["busy_s"] = max(0, now.busy_s - before.busy_s)
            used["stolen_s"] = max(0, now.stolen_s - before.stolen_s)
        earlier_s, self._throttled_s = self._throttled_s, self.cgroups.throttled_s()
        if earlier_s is not None and self._throttled_s is not None:
            used["throttled_s"] = max(0, self._throttled_s - earlier_s)
        return used
