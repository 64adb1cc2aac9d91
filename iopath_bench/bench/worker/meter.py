"""Warms a step up, times it and traces it, whichever framework's it is."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeVar

from msgspec.structs import replace

from iopath_bench.bench.messages import Measured, RunCase, TimedWindow
from iopath_bench.bench.record.models import Kernel, ModelCase, TrainCase
from iopath_bench.core import units
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.settings import Window
from iopath_bench.core.structs import Interval
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step, Timed
from iopath_bench.system.timing import Schedule, time_steps

C = TypeVar("C", bound=ModelCase)
KernelCalls = Iterable[tuple[str, float]]
"""Each as its name and its duration."""
TRACED_STEPS = 3
_MAX_KERNELS = 10
_NVML_AVERAGES_OVER_S = 1.2  # or the power of the first repeat would take in idle time


@dataclass(frozen=True)
class Work:
    step: Callable[[], Any]
    """In training, it returns the loss."""
    samples: int
    accumulation: int = 1

    def require_finite(self) -> None:
        """Hardware runs faster on NaNs, so their rate would flatter it."""
        if not math.isfinite(self.step()):
            raise MeasurementError("its loss is no longer finite, so its rate means nothing.")


class Meter:
    def __init__(
        self, job: RunCase, channel: Channel, broadcast: Callable[[float], float] = float
    ) -> None:
        """`broadcast` gives every rank one rank's time, so that all take as many steps."""
        self.job, self.settings, self.channel = job, job.settings, channel
        self._broadcast = broadcast
        self.first_step_s: float | None = None
        self.warm_up_steps = 0

    def now(self) -> float:
        return self._broadcast(round(time.monotonic() - self.job.clock_origin_s, 6))

    def warm_up(self, work: Work, count: int) -> None:
        """The first step can compile for minutes, so the time allowed starts after it."""
        self.channel.progress("taking the first step")
        min_s = 0 if self.job.case.device == "cpu" else _NVML_AVERAGES_OVER_S
        began_s = self.now()
        work.step()
        first_s = self.now()
        self.first_step_s, self.warm_up_steps = first_s - began_s, 1

        def is_cold() -> bool:
            elapsed_s = self.now() - first_s
            has_time = elapsed_s < self.settings.warm_up_s
            return has_time and (self.warm_up_steps < count or elapsed_s < min_s)

        while self.warm_up_steps % work.accumulation or is_cold():
            self.channel.progress("warming up", f"{self.warm_up_steps} of {count} steps")
            work.step()
            self.warm_up_steps += 1

    def window(self, work: Work, doing: str, window: Window | None = None) -> Timed:
        def advance() -> Step:
            work.step()
            self.channel.progress(doing)
            return Step(time_s=self.now(), samples=work.samples, wait_s=None)

        schedule = Schedule(
            window=window or self.settings.window,
            precision_fraction=self.settings.precision_fraction,
            round_steps=work.accumulation,
            is_warm=True,
        )
        return time_steps(advance, schedule)

    def repeats(self, case: C, work: Work) -> tuple[C, list[Timed]]:
        windows: list[Timed] = []
        for number in range(1, self.settings.repeats + 1):
            rate_text = (
                f", at {units.number(windows[-1].samples_per_s)} samples/s" if windows else ""
            )
            doing = f"timing repeat {number} of {self.settings.repeats}{rate_text}"
            windows.append(last := self.window(work, doing))
            self.channel.send(TimedWindow(last.start_s, last.end_s))
        rates = tuple(one.samples_per_s for one in windows)
        samples = sum(step.samples for one in windows for step in one.steps)
        rate = samples / sum(one.end_s - one.start_s for one in windows)
        margins = [one.interval.high - one.samples_per_s for one in windows if one.interval]
        margin = max(fmean(margins) if margins else 0, *(abs(one - rate) for one in rates))
        interval = Interval(max(0, rate - margin), rate + margin) if margin else None
        case = replace(case, samples_per_s=rate, interval=interval, repeats_samples_per_s=rates)
        return replace(case, warm_up_steps=self.warm_up_steps), windows

    def time_training(self, case: C, work: Work) -> C:
        self.warm_up(work, self.settings.train_warm_up_steps)
        case, _ = self.repeats(case, work)
        work.require_finite()
        assert case.samples_per_s is not None
        return replace(case, step_s=work.samples * work.accumulation / case.samples_per_s)

    def traced(self, case: TrainCase, profile: Callable[[str], KernelCalls]) -> TrainCase:
        """`profile` takes `TRACED_STEPS` more, and saves them to the path that it is given."""
        if self.job.trace is None:
            return case
        self.channel.send(Measured(case))  # a profiler's crash must not cost the timing
        self.channel.progress("tracing")
        durations: dict[str, list[float]] = defaultdict(list)
        for name, duration in profile(self.job.trace):
            durations[name].append(duration)
        total = sum(map(sum, durations.values()))
        longest = sorted(durations.items(), key=lambda pair: -sum(pair[1]))[:_MAX_KERNELS]
        kernels = tuple(
            Kernel(name=name, calls=len(each) // TRACED_STEPS, time_fraction=sum(each) / total)
            for name, each in longest
            if total
        )
        return replace(case, trace=self.job.trace, kernels=kernels)
