"""Adds what is particular to a job to the sampler's readings, at next to no cost to the job."""

import math
import os
import random
import time
from collections import Counter
from collections.abc import Collection
from typing import Self

from msgspec.structs import replace

from iopath_bench.pipeline.measure.memory import WorkerMemory
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.measure.usage import Interval
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.settings import WatchSettings
from iopath_bench.system import attributes, gpu
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.mounts import Mount, mount_of, read_mounts
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.volume import Volume
from iopath_bench.system.sampling.processes import Process, allowed_cpus, is_exiting
from iopath_bench.system.sampling.sampler import Reading, Sampler
from iopath_bench.system.volume import read_volume

_MIN_CORES, _MAX_CORES = 0.02, 0.25
_MAX_PERIOD_S = 2  # or the probes' sockets would fill
_SMOOTHING = 0.2
_SURVEY_EVERY_S = 2


class Observer:
    """It is the sampler's `Watcher` within its `with`, and closes the server on leaving."""

    def __init__(
        self,
        sampler: Sampler,
        probes: ProbeServer | None,
        machine: Machine,
        settings: WatchSettings,
        clock_origin_s: float,
    ) -> None:
        self.machine = machine
        """With the job's own CPUs and limits."""
        self._sampler, self._probes, self._settings = sampler, probes, settings
        self._seen = Observation(sampler.history, clock_origin_s)
        self._earlier: Reading | None = None
        self._memory = WorkerMemory()
        self._gpus_of: dict[int, set[str]] = {}
        self._shared_gpus: set[str] = set()
        self._are_limits_hidden = False
        self._mounts: list[Mount] = []  # the job's own, which in a container are not iopath's
        self._surveyed: Collection[int] = ()
        self._survey_at_s = -math.inf
        self._began_cpu_s = self._cost_s = 0.0
        self._jitter = random.Random()

    def __enter__(self) -> Self:
        self._sampler.watcher = self
        return self

    def __exit__(self, *_error: object) -> None:
        with self._sampler.lock:
            self._sampler.watcher = None
            try:
                self._receive()
            finally:
                if self._probes:
                    self._probes.close()

    def fill_in(self, feed: JobFeed) -> JobFeed:
        with self._sampler.lock:
            feed = self._seen.fill_in(feed, self.machine)
        numbers = {one.name: attributes.read(f"/sys/block/{one.name}/dev") for one in feed.disks}
        hidden = self._are_limits_hidden
        return replace(
            feed,
            io_limits=self._sampler.cgroups.io_limits(numbers),
            blind_spots=[*feed.blind_spots, "cgroup"] if hidden else feed.blind_spots,
        )

    def files(self) -> list[str]:
        """The latest that the job waited to read, on the mount that has most of them."""
        with self._sampler.lock:
            paths = list(self._seen.judged.usage.by["file"])
        return on_the_busiest_mount(paths, self._mounts)

    def volume(self) -> Volume | None:
        """Of those files."""
        if folders := list(map(os.path.dirname, self.files())):
            return read_volume(os.path.commonpath(folders), cgroups=self._sampler.cgroups)
        return None

    def trainers(self) -> Collection[int]:
        self._began_cpu_s = time.process_time()  # not this thread's alone: NVML has its own
        self._receive()
        return set(self._seen.current.trackers or self._gpus_of)

    def take(self, reading: Reading) -> None:
        trackers = self._seen.current.trackers
        # Again and again, as a launcher may move or pin its processes after it starts them.
        if reading.time_s >= self._survey_at_s or trackers.keys() != self._surveyed:
            self._survey_at_s, self._surveyed = reading.time_s + _SURVEY_EVERY_S, set(trackers)
            self._survey_gpus(reading.processes)
            self._survey_limits([process.pid for process in reading.processes])
        interval = Interval(
            earlier=self._earlier or reading,
            later=reading,
            gpus_of=self._gpus_of,
            shared_gpus=self._shared_gpus,
            memory_bytes=self._memory.read(reading.time_s, list(reading.workers)),
        )
        self._seen.add_interval(interval)
        self._earlier = reading
        self._cost_s += _SMOOTHING * (time.process_time() - self._began_cpu_s - self._cost_s)

    def pause_s(self) -> float:
        cores = self._settings.cpu_fraction * self.machine.usable_cores
        cores = min(max(cores, _MIN_CORES), _MAX_CORES)
        period_s = max(self._settings.period_s, min(self._cost_s / cores, _MAX_PERIOD_S))
        # A fixed period would beat against the step's, or against a cgroup's 100 ms.
        return period_s * self._jitter.uniform(0.7, 1.3)

    def _receive(self) -> None:
        for pid, report in self._probes.receive() if self._probes else ():
            self._seen.add_report(pid, report)

    def _survey_gpus(self, processes: list[Process]) -> None:
        cards = {card.address: card for card in gpu.cards() or () if card.address}
        users = {address: card.process_ids() for address, card in cards.items()}
        uuids = {pid: tracker.gpu_uuid for pid, tracker in self._seen.current.trackers.items()}
        self._gpus_of = {}
        for process in processes if cards else ():
            uuid, pid = uuids.get(process.pid), process.pid
            own = {address for address, card in cards.items() if uuid and card.uuid() == uuid}
            own = own or {address for address in cards if pid in users[address]}
            if own or (len(cards) == 1 and not process.is_forked and gpu.is_computing(pid)):
                self._gpus_of[pid] = own or set(cards)
        alive = {process.pid for process in processes}
        # In a container, the driver's process ids are not ours, and can only be counted.
        self._shared_gpus = {
            address
            for address, pids in users.items()
            if (set(pids) - alive if alive.intersection(pids) else len(pids) > len(self._gpus_of))
        }

    def _survey_limits(self, alive: list[int]) -> None:
        trackers = self._seen.current.trackers
        pids = [pid for pid in alive if pid in trackers or pid in self._gpus_of]
        pids = pids or ([] if trackers else alive)  # trainers that have ended had the job's limits
        if cpus := set[int]().union(*map(allowed_cpus, pids)):
            cgroups, mounts = Cgroups(pid=pids[-1]), read_mounts(f"/proc/{pids[-1]}")
            are_hidden = cgroups.are_hidden()
            if is_exiting(pids[-1]):  # cgroup v1 then shows it in the root, with no limits
                return
            self._are_limits_hidden, self._mounts = are_hidden, mounts
            self._sampler.follow_limits(cpus, cgroups)
            self.machine = replace(
                self.machine,
                allowed_cpus=sorted(cpus),
                cpu_quota_cores=cgroups.cpu_quota_cores(),
                memory_limit_bytes=cgroups.memory_limit_bytes(),
            )


def on_the_busiest_mount(paths: list[str], its_mounts: list[Mount]) -> list[str]:
    """None, if those paths name other files here, as they can outside the job's container."""
    mounts = {folder: mount_of(folder, its_mounts) for folder in set(map(os.path.dirname, paths))}
    counts = Counter(mounts[os.path.dirname(path)] for path in paths)
    busiest = max(counts, key=counts.__getitem__, default=None)
    chosen = [path for path in paths if mounts[os.path.dirname(path)] == busiest]
    ours = mount_of(chosen[0], read_mounts()) if chosen else None
    return chosen if busiest and ours and ours.is_same(busiest) else []
