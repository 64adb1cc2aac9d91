"""Samples the host and the GPU from the parent, away from the worker's interpreter lock."""

import os
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from types import TracebackType
from typing import Self

from msgspec.structs import replace

from iopath_bench.system import gpu
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.record.timeline import GpuSample, HostSample, Timeline
from iopath_bench.system.record.volume import Volume
from iopath_bench.system.sampling import node
from iopath_bench.system.sampling.cpu_speed import yardstick_s
from iopath_bench.system.sampling.loader_workers import LoaderWorkers
from iopath_bench.system.sampling.process_tree import ProcessTree
from iopath_bench.system.sampling.processes import Usage

_PERIOD_S = 0.2  # NVML refreshes no faster, and its performance monitor needs over 100 ms


class Sampler:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._timeline = Timeline(host=[], gpu=[])
        self._tree = ProcessTree()
        self._usage = Usage()
        self._workers = LoaderWorkers()
        self._cgroups = Cgroups()
        self._cpus = os.sched_getaffinity(0)
        self._pid: int | None = None
        self._drives: Collection[str] = ()
        self._sample_gpu: Callable[[float], GpuSample] | None = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stop.set()
        self._thread.join(timeout=5)  # NVML can block for ever on a lost GPU

    def follow_process(self, pid: int) -> None:
        self._pid = pid

    def follow_drives(self, volume: Volume) -> None:
        """Nothing says which drives a ZFS pool lies on, so for that it follows them all."""
        if volume.filesystem == "zfs":
            self._drives = [path.parent.name for path in Path("/sys/block").glob("*/device")]
        else:  # a zvol counts the ARC's hits as reads
            self._drives = [one.name for one in volume.drives if not one.name.startswith("zd")]

    def follow_gpu(self, address: str) -> None:
        if card := gpu.card_at(address):
            sample = card.sampler()
            self._sample_gpu = lambda time_s: card.with_condition(sample(time_s))

    def timeline(self) -> Timeline:
        seen = self._timeline
        return Timeline(host=list(seen.host), gpu=list(seen.gpu), disks=list(seen.disks))

    def forget(self) -> None:
        self._timeline = Timeline(host=[], gpu=[])

    def _run(self) -> None:
        while not self._stop.wait(_PERIOD_S):
            if self._pid is not None:
                self._timeline.host.append(self._sample_host(self._pid))
            if self._drives:
                disks = node.disk_samples(self._clock())
                self._timeline.disks.extend(one for one in disks if one.name in self._drives)
            if self._sample_gpu is not None:
                self._timeline.gpu.append(self._sample_gpu(self._clock()))

    def _sample_host(self, pid: int) -> HostSample:
        processes = self._tree.read(pid)
        self._usage.add(processes)
        self._workers.update([process for process in processes if process.is_forked])
        cpus = node.total_of(node.read_cpus(), self._cpus)
        return replace(
            self._usage.sample(self._clock()),
            busy_cpu_s=cpus.busy_s if cpus else None,
            stolen_cpu_s=cpus.stolen_s if cpus else None,
            throttled_s=self._cgroups.throttled_s(),
            yardstick_s=yardstick_s(),
            workers_started=self._workers.started,
            busy_worker_threads=self._workers.most_busy_threads,
            fewest_worker_cpus=self._workers.fewest_cpus,
        )
