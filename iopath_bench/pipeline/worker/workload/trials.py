"""The workload's trials: its ceiling, the copy, the fed step, and the loader alone."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from iopath_bench.core.errors import InputError
from iopath_bench.core.settings import Window
from iopath_bench.models.consumer import PacedConsumer
from iopath_bench.models.user_code import blamed_on, build
from iopath_bench.pipeline.messages import TimeWorkload, WorkloadReady
from iopath_bench.pipeline.probe.reporter import Reporter
from iopath_bench.pipeline.probe.torch_data import identify
from iopath_bench.pipeline.record.feed import Trial, TrialName
from iopath_bench.pipeline.worker.stopwatch import Stopwatch
from iopath_bench.pipeline.worker.workload import devices
from iopath_bench.pipeline.worker.workload.epochs import Epochs
from iopath_bench.process.channel import Channel
from iopath_bench.system.timing import Schedule, Thresholds

Counted = tuple[Any, int]

# Steps can differ in cost, as with padded sequences, so several are replayed.
_MIN_REPLAYED, _MAX_REPLAYED, _MAX_REPLAYED_BYTES = 2, 16, 2**29
_COLLECTING_S = 3
_EPOCHS_IN_A_WINDOW = 4


def time_workload(job: TimeWorkload, channel: Channel) -> None:
    channel.progress(f"calling {job.function}()")
    with blamed_on(job.path):
        workload = _Workload(job, channel)
        examples = workload.warm_up()
        if job.fix is None:
            workload.time_ceiling(examples)
        examples.clear()
        workload.time_delivery()
        if job.fix is None:
            workload.time_loader()  # last, or it would warm the cache for the fed step


class _Workload:
    def __init__(self, job: TimeWorkload, channel: Channel) -> None:
        self._job, self._channel = job, channel
        self._stopwatch = Stopwatch(channel, job.clock_origin_s)
        loader, self._step = build(job.path, job.function)
        if self._step is None and job.emulated_samples_per_s is None:
            raise InputError(
                f"{job.function}() returned a loader and no step.",
                "return (loader, step), or add --emulate with samples/s or an accelerator.",
            )
        self._epochs = Epochs(loader)
        if job.workers is not None:
            self._epochs.set_workers(job.workers, keep=job.keeps_workers)
        self._device, self._paced = devices.Host(), PacedConsumer(0)
        self._batch_s = 0.0
        self._thresholds = Thresholds()

    def warm_up(self) -> list[Counted]:
        """Trains on the first batches, which tunes and compiles the step, and returns them."""
        examples: list[Counted] = []
        times_s, held_bytes = [], 0
        with closing(self._epochs.batches()) as batches:
            for batch, samples in itertools.islice(batches, _MAX_REPLAYED):
                self._channel.progress("warming up the training step")
                examples.append((batch, samples))
                self._train(_afresh(examples[-1]))
                times_s.append(time.monotonic())
                held_bytes += _size_bytes(batch)
                is_enough = held_bytes > _MAX_REPLAYED_BYTES or (
                    times_s[-1] - times_s[0] > _COLLECTING_S
                )
                if is_enough and len(examples) >= _MIN_REPLAYED:
                    break
        self._batch_s = (times_s[-1] - times_s[0]) / (len(times_s) - 1)
        if self._job.emulated_samples_per_s is None:
            self._device = devices.device_in_use()
            self._channel.send(WorkloadReady("gpu" if self._device.is_gpu else "cpu"))
        return examples

    def time_ceiling(self, examples: list[Counted]) -> None:
        timing, device = self._job.timing, self._device
        resident = self._on_device(examples)
        replayed = map(_afresh, itertools.cycle(resident or examples))
        is_paced = self._job.emulated_samples_per_s is not None
        schedule = replace(self._schedule(timing.ceiling, len(examples)), is_paced=is_paced)
        ceiling = self._time("ceiling", replayed, self._train, schedule)
        self._thresholds = Thresholds.below(ceiling, self._job.thresholds)
        if resident:

            def copy(counted: Counted) -> None:
                device.to_device(counted[0])
                device.finish()

            self._time("copy", itertools.cycle(examples), copy, self._schedule(timing.copy))

    def _on_device(self, examples: list[Counted]) -> list[Counted] | None:
        if not self._device.is_gpu:
            return None
        try:
            resident = [(self._device.to_device(batch), samples) for batch, samples in examples]
            self._train(_afresh(resident[0]))
        except (TypeError, RuntimeError, ValueError):  # the step works on the host's copy first
            return None
        return resident

    def time_delivery(self) -> None:
        job = self._job
        reporter = Reporter(job.inbox) if job.inbox else None
        if reporter and isinstance(self._device, devices.TorchGpu):
            identify(reporter.process)
        window = job.timing.emulated if job.emulated_samples_per_s else job.timing.delivered
        with closing(self._epochs.batches(reporter)) as batches:
            schedule = replace(self._rounds(window), thresholds=self._thresholds)
            self._time("fix" if job.fix else "delivered", batches, self._train, schedule)
            if reporter:
                reporter.stop()

    def time_loader(self) -> None:
        with closing(self._epochs.batches()) as batches:
            self._time("decode", batches, lambda _: None, self._rounds(self._job.timing.decode))

    def _train(self, counted: Counted) -> None:
        batch, samples = counted
        if rate := self._job.emulated_samples_per_s:
            self._paced.step_s = samples / rate
            self._paced.step(batch)
        elif self._step:
            self._device.keep_pace(self._step(batch))

    def _time(
        self,
        name: TrialName,
        batches: Iterator[Counted],
        consume: Callable[[Counted], object],
        schedule: Schedule,
    ) -> Trial:
        trial = self._stopwatch.time_loop(
            name, batches, consume, lambda counted: counted[1], schedule, fix=self._job.fix
        )
        self._device.finish()
        return trial

    def _rounds(self, window: Window) -> Schedule:
        """Whole epochs where they are short, so that each boundary counts once; else bursts."""
        facts, count = self._epochs.describe(), self._epochs.batch_count
        if (
            count
            and count * self._batch_s * _EPOCHS_IN_A_WINDOW <= self._job.timing.delivered.max_s
        ):
            return self._schedule(window, count)
        return self._schedule(window, facts["workers"] or 1, facts.get("queue_batches", 0))

    def _schedule(self, window: Window, round_steps: int = 1, drain_steps: int = 0) -> Schedule:
        return Schedule(
            window=window,
            precision_fraction=self._job.timing.precision_fraction,
            round_steps=round_steps,
            drain_steps=drain_steps,
        )


def _afresh(counted: Counted) -> Counted:
    return devices.mapped(lambda part: part, counted[0]), counted[1]


def _size_bytes(batch: Any) -> int:
    sizes: list[int] = []

    def note(part: Any) -> None:
        is_tensorflows = hasattr(getattr(part, "shape", None), "num_elements")
        sizes.append(
            (part.shape.num_elements() or 0) * part.dtype.size
            if is_tensorflows
            else getattr(part, "nbytes", 0)
        )

    devices.mapped(note, batch)
    return sum(sizes)
