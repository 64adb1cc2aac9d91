"""Samples a job at a pace that costs it next to nothing."""

import random
import time
from collections.abc import Callable

from iopath_bench.pipeline.measure.inbox import Inbox
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.reader import JobReader
from iopath_bench.pipeline.settings import WatchSettings
from iopath_bench.system.record.machine import Machine

_MIN_CORES, _MAX_CORES = 0.02, 0.25
_LONGEST_PERIOD_S = 2  # or the probes' sockets would fill
_SMOOTHING = 0.2


class Observer:
    def __init__(
        self,
        pid: int,
        inbox: Inbox | None,
        machine: Machine,
        settings: WatchSettings,
        clock_origin_s: float,
    ) -> None:
        self.seen = Observation(clock_origin_s)
        self.reader = JobReader(pid, machine)
        self._inbox, self._settings, self._origin_s = inbox, settings, clock_origin_s
        self._cost_s = 0.0
        self._jitter = random.Random()

    def follow(self, has_ended: Callable[[float], bool]) -> None:
        """`has_ended` is to wait for up to the given time."""
        self._sample()
        while not has_ended(self._pause_s()):
            self._sample()
        self._hear()

    def _sample(self) -> None:
        began_s = time.process_time()  # not this thread's alone, as NVML is asked on another
        self._hear()
        time_s = round(time.monotonic() - self._origin_s, 6)
        self.seen.take(self.reader.read(time_s, self.seen.trainers))
        self._cost_s += _SMOOTHING * (time.process_time() - began_s - self._cost_s)

    def _hear(self) -> None:
        for pid, report in self._inbox.receive() if self._inbox else ():
            self.seen.hear(pid, report)

    def _pause_s(self) -> float:
        cores = self._settings.cpu_fraction * self.reader.machine.usable_cores
        cores = min(max(cores, _MIN_CORES), _MAX_CORES)
        period_s = max(self._settings.period_s, min(self._cost_s / cores, _LONGEST_PERIOD_S))
        # A fixed period would beat against the step's, or against a cgroup's 100 ms.
        return period_s * self._jitter.uniform(0.7, 1.3)
