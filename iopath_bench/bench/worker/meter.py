"""Warms a step up and times it, in repeats, through the one timing loop."""

import time
from collections.abc import Callable
from statistics import fmean
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from iopath_bench.bench.messages import RunCase, UsingGpu
from iopath_bench.bench.record.models import ModelCase
from iopath_bench.core import units
from iopath_bench.core.settings import Window
from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.messages import TrialDone
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, time_steps

C = TypeVar("C", bound=ModelCase)
_NVML_AVERAGES_OVER_S = 1.2  # or the power of the first repeat would take in idle time


class Meter:
    def __init__(
        self, job: RunCase, channel: Channel, agree: Callable[[float], float] = float
    ) -> None:
        """`agree` gives every rank one rank's time, so that all take as many steps."""
        self._settings, self._channel, self._agree = job.settings, channel, agree
        self._origin_s = job.clock_origin_s
        self.first_step_s: float | None = None
        self.warm_up_steps = 0
        self._least_warm_up_s = 0 if job.case.device == "cpu" else _NVML_AVERAGES_OVER_S
        if job.case.device != "cpu":
            channel.send(UsingGpu(gpu.current_address()))

    def now(self) -> float:
        return self._agree(round(time.monotonic() - self._origin_s, 6))

    def warm_up(self, step: Callable[[], object], count: int, round_steps: int = 1) -> None:
        """The first step can compile for minutes, so the time allowed starts after it."""
        self._channel.progress("taking the first step")
        began_s = self.now()
        step()
        first_s = self.now()
        self.first_step_s, self.warm_up_steps = first_s - began_s, 1

        def is_cold() -> bool:
            elapsed_s = self.now() - first_s
            has_time = elapsed_s < self._settings.warm_up_s
            return has_time and (self.warm_up_steps < count or elapsed_s < self._least_warm_up_s)

        while self.warm_up_steps % round_steps or is_cold():
            self._channel.progress("warming up", f"{self.warm_up_steps} of {count} steps")
            step()
            self.warm_up_steps += 1

    def window(
        self,
        step: Callable[[], object],
        samples: int,
        doing: str,
        round_steps: int = 1,
        window: Window | None = None,
    ) -> Trial:
        def advance() -> Step:
            step()
            self._channel.progress(doing)
            return Step(time_s=self.now(), samples=samples, wait_s=None)

        schedule = Schedule(
            window=window or self._settings.window,
            precision_fraction=self._settings.precision_fraction,
            round_steps=round_steps,
            is_warm=True,
        )
        return Trial(name="ceiling", **asdict(time_steps(advance, schedule)))

    def repeats(
        self, step: Callable[[], object], samples: int, round_steps: int = 1
    ) -> list[Trial]:
        trials: list[Trial] = []
        for number in range(1, self._settings.repeats + 1):
            so_far = f", at {units.number(trials[-1].samples_per_s)} samples/s" if trials else ""
            doing = f"timing repeat {number} of {self._settings.repeats}{so_far}"
            trials.append(self.window(step, samples, doing, round_steps))
            self.announce(trials[-1])
        return trials

    def announce(self, trial: Trial) -> None:
        """Its window is all that the parent needs, to find its own samples."""
        self._channel.send(TrialDone(replace(trial, steps=trial.steps[-1:])))

    def timed(self, case: C, trials: list[Trial], **figures: Any) -> C:
        rates = tuple(trial.samples_per_s for trial in trials)
        rate = sum(step.samples for trial in trials for step in trial.steps) / sum(
            trial.end_s - trial.start_s for trial in trials
        )
        margins = [t.interval.high - t.samples_per_s for t in trials if t.interval]
        margin = max(fmean(margins) if margins else 0, *(abs(one - rate) for one in rates))
        return replace(
            case,
            samples_per_s=rate,
            interval=Interval(max(0, rate - margin), rate + margin) if margin else None,
            repeats_samples_per_s=rates,
            warm_up_steps=self.warm_up_steps,
            **figures,
        )
