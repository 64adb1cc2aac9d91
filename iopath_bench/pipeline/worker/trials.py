"""The trials that every target runs: on the run's clock, together with the other ranks."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import asdict, replace

from iopath_bench.core import units
from iopath_bench.core.settings import Window
from iopath_bench.core.structs import Interval
from iopath_bench.data.reference.contract import Batches
from iopath_bench.models.consumer import Consumer
from iopath_bench.pipeline.messages import OnEveryRank, TimedJob, TrialDone
from iopath_bench.pipeline.record.feed import Trial, TrialName
from iopath_bench.process.channel import Channel
from iopath_bench.process.ranks import Ranks
from iopath_bench.system import gpu
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, Thresholds, t_quantiles, time_steps

Consume = Callable[[Any], object]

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
    "copy": "timing the host-to-device copy",
    "fix": "trying a fix",
}


def run_on_every_rank(job: OnEveryRank, channel: Channel) -> None:
    channel.ranks = ranks = Ranks(job.rendezvous)
    if job.gpus:  # each rank sees one, so that "cuda" and f"cuda:{LOCAL_RANK}" both name its own
        os.environ[gpu.visible_devices_variable()] = job.gpus[ranks.local_rank]
        os.environ["LOCAL_RANK"] = "0"
    for part in job.jobs:
        part.run(channel)
    ranks.gather()  # the parent ends every rank as soon as one says that it is done


class Trials:
    def __init__(
        self, job: TimedJob, channel: Channel, samples_in: Callable[[Any], int] = len
    ) -> None:
        self.in_lockstep = False
        """The ranks' steps wait for each other, so all must take the same number."""
        self._settings, self._timing = job.settings, job.settings.timing
        self._origin_s, self._channel, self._samples_in = job.clock_origin_s, channel, samples_in
        self._is_emulated = job.settings.emulate is not None
        self._thresholds = Thresholds()
        t_quantiles()  # before any loader starts, or the import would count as its start-up

    def now(self) -> float:
        return round(time.monotonic() - self._origin_s, 6)

    def ceiling(self, consumer: Consumer, replayed: Iterator[Any], round_steps: int = 1) -> Trial:
        # A paced consumer is as steady as a clock, so the shortest window will do.
        window = self._timing.copy if self._is_emulated else self._timing.ceiling
        schedule = {"round_steps": round_steps, "is_paced": self._is_emulated}
        trial = self.loop("ceiling", replayed, consumer.step, window, **schedule)
        consumer.finish()
        fractions = self._settings.warn_starved_fraction, self._settings.fail_starved_fraction
        self._thresholds = Thresholds.below(trial, fractions, self._channel.ranks.count)
        return trial

    def copy(self, consumer: Consumer, host_batches: Sequence[Any]) -> None:
        def copy(batch: Any) -> None:
            consumer.to_device(batch)
            consumer.finish()

        self.loop("copy", itertools.cycle(host_batches), copy, self._timing.copy)

    def loader_alone(self, batches: Batches, consume: Consume = lambda _batch: None) -> None:
        """With nothing to wait for but the loader, no queue can form, so none is drained."""
        window, round_steps = self._timing.decode, batches.round_batches
        self.loop("decode", batches.iterator, consume, window, round_steps=round_steps)

    def fed(
        self, name: TrialName, batches: Batches, train: Consume, fix: str | None = None
    ) -> Trial:
        judged = self._timing.emulated if self._is_emulated else self._timing.delivered
        return self.loop(
            name,
            batches.iterator,
            train,
            self._timing.decode if name == "first-epoch" else judged,  # that one is only reported
            fix=fix,
            round_steps=batches.round_batches,
            drain_steps=batches.prefetch_batches,
            thresholds=self._thresholds if name == "delivered" else Thresholds(),
        )

    def loop(
        self,
        name: TrialName,
        batches: Iterator[Any],
        consume: Consume,
        window: Window,
        **options: Any,
    ) -> Trial:
        """The one training loop: take a batch, use it."""

        def advance() -> Step:
            asked_s = self.now()
            batch = next(batches)
            wait_s = round(self.now() - asked_s, 6)
            consume(batch)
            return Step(time_s=self.now(), samples=self._samples_in(batch), wait_s=wait_s)

        return self.time(name, advance, window, **options)

    def time(
        self,
        name: TrialName,
        advance: Callable[[], Step],
        window: Window,
        *,
        fix: str | None = None,
        readers: int | None = None,
        **schedule: Any,
    ) -> Trial:
        doing = f"{_DOING[name]}: {fix}" if fix else _DOING[name]
        self._channel.progress(doing)
        self._channel.ranks.gather()
        began_s, steps, samples, first_s = self.now(), 0, 0, 0.0

        def advance_and_report() -> Step:
            nonlocal steps, samples, first_s
            step = advance()
            steps, samples, first_s = steps + 1, samples + step.samples, first_s or step.time_s
            rate = samples / max(step.time_s - began_s, 1e-6)
            self._channel.progress(doing, f"{units.number(rate)} samples/s so far")
            return step

        precision = self._timing.precision_fraction
        timed = time_steps(
            advance_and_report, Schedule(window=window, precision_fraction=precision, **schedule)
        )
        start_up_s = round(first_s - began_s, 6)
        trial = Trial(name=name, fix=fix, readers=readers, first_step_s=start_up_s, **asdict(timed))
        if self._channel.ranks.count > 1:
            margin = trial.interval and trial.interval.high - trial.samples_per_s
            results = self._keep_going(advance_and_report, steps, [trial.samples_per_s, margin])
            trial = _total(trial, *zip(*results, strict=True))
        self._channel.send(TrialDone(trial))
        return trial

    def _keep_going(self, advance: Callable[[], Step], steps: int, result: object) -> list[Any]:
        """Until every rank has its result, or the others would have more than their share."""
        gather, between_steps = self._channel.ranks.gather, threading.Lock()
        last_step: int | None = None

        def agree() -> list[Any]:
            nonlocal last_step
            results = gather(result)
            with between_steps:
                last_step = max(gather(steps)) if self.in_lockstep else steps
            return results

        thread = ThreadPoolExecutor(1)
        agreed = thread.submit(agree)
        thread.shutdown(wait=False)
        while not (agreed.done() and agreed.exception()):
            with between_steps:
                if steps == last_step:
                    break
                steps += 1
            advance()
        return agreed.result()


def _total(trial: Trial, rates: tuple[float, ...], margins: tuple[Any, ...]) -> Trial:
    total, margin = sum(rates), None if None in margins else sum(margins)
    return replace(
        trial,
        samples_per_s=total,
        rank_samples_per_s=rates,
        readers=trial.readers and trial.readers * len(rates),
        interval=None if margin is None else Interval(max(0, total - margin), total + margin),
    )
