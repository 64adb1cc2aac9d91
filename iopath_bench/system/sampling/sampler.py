"""The one sampler: of the node, its GPUs and disks, and one tree of processes.

It runs in iopath's own process, away from the GIL of whatever is being measured.
"""

import os
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

from msgspec.structs import replace

from iopath_bench.system import gpu
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.read_counters import drive_names
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import (
    DiskSample,
    GpuSample,
    HostSample,
    NodeSample,
    Timed,
    Timeline,
)
from iopath_bench.system.record.volume import Volume
from iopath_bench.system.sampling import node
from iopath_bench.system.sampling.history import History
from iopath_bench.system.sampling.processes import Process, ProcessTree, allowed_cpus, find_workers
from iopath_bench.system.sampling.totals import Totals, evidence_for

Scope = Literal["worker", "job", "node"]
"""Beside iopath's own `worker`, it keeps every sample of the devices that it is told to follow,
and times the CPU speed reference. Beside a user's `job`, it keeps fewer samples, of all devices.
For the `node`, it also waits for the GPUs to count their PCIe traffic."""

_MAX_POINTS = {"worker": 2**16, "job": 1024, "node": 1024}
_PERIOD_S = 0.2  # NVML refreshes no faster, and its performance monitor needs over 100 ms
_STOP_WAIT_S = 5  # a driver can block for ever on a lost GPU


@dataclass(kw_only=True)
class Reading:
    time_s: float
    node: NodeSample
    disks: list[DiskSample]
    gpus: list[GpuSample]
    host: HostSample | None = None
    """While the followed process lives."""
    processes: list[Process] = field(default_factory=list)
    workers: dict[int, int] = field(default_factory=dict)
    """For each, the process that it loads for."""


class Watcher(Protocol):
    """Follows a job more closely. With one, all devices and the threads' states are sampled."""

    def trainers(self) -> Collection[int]:
        """Asked before each reading."""

    def take(self, reading: Reading) -> None: ...

    def pause_s(self) -> float: ...


class Sampler:
    """`with` runs it in a thread of its own. Any thread may ask it what it has seen."""

    def __init__(self, clock: Callable[[], float], scope: Scope = "worker") -> None:
        self.history = History(_MAX_POINTS[scope])
        self.watcher: Watcher | None = None
        self.lock = threading.RLock()
        """Held while the history or the watcher changes."""
        self._clock, self._scope = clock, scope
        self._pid: int | None = None
        self._gpu_address: str | None = None
        self._drives: Collection[str] = ()
        self._gpu_samplers: dict[gpu.Card, Callable[[float], GpuSample]] = {}
        self._tree = ProcessTree()
        self._totals = Totals()
        self._workers: set[int] = set()
        self._time_s: float | None = None
        self._cpu_times: node.CpuTimes = {}
        self._stop, self._stopped = threading.Event(), Future[None]()
        self.follow_limits(os.sched_getaffinity(0), Cgroups())

    def __enter__(self) -> Self:
        def keep_reading() -> None:
            try:
                self.run(self._stop.wait)
                self._stopped.set_result(None)
            except Exception as error:
                self._stopped.set_exception(error)

        threading.Thread(target=keep_reading, name="sampler", daemon=True).start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_error: object) -> None:
        self._stop.set()
        with suppress(TimeoutError if kind is None else Exception):
            self._stopped.result(_STOP_WAIT_S)

    def follow_process(self, pid: int) -> None:
        """With its descendants. The totals go on from those of the one before."""
        self._pid = pid

    def follow_limits(self, cpus: Collection[int], cgroups: Cgroups) -> None:
        """Where the followed process's are not the ones that it would inherit from iopath."""
        self._cpus, self.cgroups, self._throttled_s = cpus, cgroups, cgroups.throttled_s()

    def follow_drives(self, volume: Volume) -> None:
        self._drives = drive_names(volume)

    def follow_gpu(self, address: str) -> None:
        self._gpu_address = address

    def timeline(self) -> Timeline:
        with self.lock:
            return self.history.timeline(self._drives)

    def evidence(self, trial: Timed, machine: Machine, sample_bytes: int | None = None) -> Evidence:
        """Only the followed GPU and drives count."""
        timeline = self.timeline()
        cards = [one for one in timeline.gpu if one.address == self._gpu_address]
        drives = [one for one in timeline.disks if one.name in self._drives]
        followed = replace(timeline, gpu=cards, disks=drives)
        return evidence_for(trial, followed, machine, sample_bytes)

    def forget(self) -> None:
        self.history = History(_MAX_POINTS[self._scope])

    def run(self, has_ended: Callable[[float], bool]) -> None:
        """`has_ended` is to wait for up to the given time."""
        self.read()
        while not has_ended(watcher.pause_s() if (watcher := self.watcher) else _PERIOD_S):
            self.read()

    def read(self) -> Reading:
        with self.lock:
            watcher, pid = self.watcher, self._pid
            trainers = watcher.trainers() if watcher else [pid] if pid else []
        time_s, cpu_times = self._clock(), node.cpu_times()
        elapsed_s = 0 if self._time_s is None else time_s - self._time_s
        processes = self._tree.read(pid, elapsed_s if watcher else None) if pid else []
        workers = find_workers(processes, trainers)
        host = self._sample_host(time_s, cpu_times, processes, workers) if processes else None
        self._time_s, self._cpu_times = time_s, cpu_times
        wants_all = watcher is not None or self._scope != "worker"
        disks = node.disk_samples(time_s) if wants_all or self._drives else []
        cards = gpu.cards() or () if wants_all or self._gpu_address else ()
        reading = Reading(
            time_s=time_s,
            node=node.node_sample(time_s, cpu_times),
            disks=[disk for disk in disks if wants_all or disk.name in self._drives],
            gpus=[
                self._sample_gpu(card, time_s)
                for card in cards
                if wants_all or card.address == self._gpu_address
            ],
            host=host,
            processes=processes,
            workers=workers,
        )
        with self.lock:
            self.history.add([reading.node, *reading.disks, *reading.gpus, *filter(None, [host])])
            if watcher and watcher is self.watcher:
                watcher.take(reading)
        return reading

    def _sample_gpu(self, card: gpu.Card, time_s: float) -> GpuSample:
        if card not in self._gpu_samplers:
            self._gpu_samplers[card] = card.sampler(waits_for_traffic=self._scope == "node")
        sample = self._gpu_samplers[card](time_s)
        return card.with_condition(sample) if self._scope == "worker" else sample

    def _sample_host(
        self,
        time_s: float,
        cpu_times: node.CpuTimes,
        processes: list[Process],
        worker_pids: Collection[int],
    ) -> HostSample:
        """Its totals start at 0, and never fall when a process ends or the limits change."""
        is_first = self._time_s is None  # it covers all of a process's life before it was followed
        for process in processes:
            self._totals.add(0, dict.fromkeys(process.used, 0) if is_first else process.used)
        grown = node.cpu_use(self._cpu_times or cpu_times, cpu_times, self._cpus)
        before_s, self._throttled_s = self._throttled_s, self.cgroups.throttled_s()
        if before_s is not None and self._throttled_s is not None:
            grown["throttled_s"] = max(0, self._throttled_s - before_s)
        self._totals.add(0, grown | {"workers_started": len(set(worker_pids) - self._workers)})
        known = {*self._workers, *worker_pids}
        self._workers = {process.pid for process in processes if process.pid in known}
        busy_threads = (one.busy_threads for one in processes if one.pid in worker_pids)
        cpu_counts = map(len, map(allowed_cpus, worker_pids))
        rounded = {name: round(total, 4) for name, total in self._totals.amounts.items()}
        return HostSample(
            time_s=time_s,
            job_cpu_s=rounded["cpu_s"],
            job_run_queue_s=rounded.get("run_queue_s"),
            job_requested_bytes=rounded.get("requested_bytes"),
            job_storage_bytes=rounded.get("storage_bytes"),
            busy_cpu_s=rounded.get("busy_cpu_s"),
            stolen_cpu_s=rounded.get("stolen_cpu_s"),
            throttled_s=rounded.get("throttled_s"),
            cpu_reference_s=node.cpu_reference_s() if self._scope == "worker" else None,
            workers_started=rounded["workers_started"],
            busy_worker_threads=max(busy_threads, default=None),
            fewest_worker_cpus=min(filter(None, cpu_counts), default=None),
        )
