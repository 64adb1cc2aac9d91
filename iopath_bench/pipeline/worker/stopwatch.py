"""Runs a job's trials on the run's clock, and reports them as they go."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import asdict, replace

from iopath_bench.core import units
from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.messages import TrialDone
from iopath_bench.pipeline.record.feed import Trial, TrialName
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, time_steps

T = TypeVar("T")

_DOING: dict[TrialName, str] = {
    "ceiling": "timing the step with no input to wait for",
    "busy-ceiling": "timing the step with the other cores busy",
    "decoding-ceiling": "timing the step while the GPU also decodes",
    "delivered": "timing the step, fed by the loader",
    "first-epoch": "timing the first epoch",
    "storage": "timing reads alone",
    "storage-more-readers": "probing storage with more readers",
    "storage-whole-files": "probing storage with whole-file reads",
    "storage-small-requests": "probing storage with small reads",
    "storage-stream": "probing storage with streaming reads",
    "storage-records": "probing storage with reads inside a large file",
    "decode": "timing decoding alone",
    "copy": "timing the copy to the GPU",
    "fix": "trying a fix",
}


class Stopwatch:
    def __init__(self, channel: Channel, clock_origin_s: float) -> None:
        self._channel = channel
        self._origin_s = clock_origin_s

    def now(self) -> float:
        return round(time.monotonic() - self._origin_s, 6)

    def time_loop(
        self,
        name: TrialName,
        batches: Iterator[T],
        consume: Callable[[T], object],
        batch_size: int | Callable[[T], int],
        schedule: Schedule,
        *,
        fix: str | None = None,
    ) -> Trial:
        """The one training loop: take a batch, use it."""

        def advance() -> Step:
            asked_s = self.now()
            batch = next(batches)
            wait_s = round(self.now() - asked_s, 6)
            samples = batch_size if isinstance(batch_size, int) else batch_size(batch)
            consume(batch)
            return Step(time_s=self.now(), samples=samples, wait_s=wait_s)

        return self.time(name, advance, schedule, fix=fix)

    def time(
        self,
        name: TrialName,
        advance: Callable[[], Step],
        schedule: Schedule,
        *,
        fix: str | None = None,
        readers: int | None = None,
    ) -> Trial:
        doing = f"{_DOING[name]}: {fix}" if fix else _DOING[name]
        self._channel.progress(doing)
        self._channel.ranks.gather()
        began_s, samples, first_s = self.now(), 0, None

        def advance_and_report() -> Step:
            nonlocal samples, first_s
            step = advance()
            samples += step.samples
            first_s = first_s or step.time_s
            if step.samples:  # silence is how the parent learns of a hang
                rate = samples / max(step.time_s - began_s, 1e-6)
                self._channel.progress(doing, f"{units.number(rate)} samples/s so far")
            return step

        trial = Trial(name=name, **asdict(time_steps(advance_and_report, schedule)))
        start_up_s = round((first_s or began_s) - began_s, 6)
        trial = replace(trial, fix=fix, readers=readers, first_step_s=start_up_s)
        if self._channel.ranks.count > 1:
            trial = self._with_other_ranks(trial, advance_and_report)
        self._channel.send(TrialDone(trial))
        return trial

    def _with_other_ranks(self, trial: Trial, advance: Callable[[], Step]) -> Trial:
        """A rank that is done keeps up its load, or the others would have more than their share."""
        margin = trial.interval.high - trial.samples_per_s if trial.interval else None
        pool = ThreadPoolExecutor(1)
        pooled = pool.submit(self._channel.ranks.gather, [trial.samples_per_s, margin])
        pool.shutdown(wait=False)
        while not pooled.done():
            advance()
        rates, margins = zip(*pooled.result(), strict=True)
        total, is_known = sum(rates), None not in margins
        return replace(
            trial,
            samples_per_s=total,
            rank_samples_per_s=rates,
            readers=trial.readers and trial.readers * len(rates),
            interval=Interval(max(0, total - sum(margins)), total + sum(margins))
            if is_known
            else None,
        )
