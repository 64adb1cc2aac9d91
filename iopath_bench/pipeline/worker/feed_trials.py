"""The trials that need a framework: decoding, the ceiling, the copy, the delivered rate, fixes."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.settings import Window
from iopath_bench.data.reference.contract import Batch
from iopath_bench.models.catalog import find_model
from iopath_bench.models.consumer import Consumer, PacedConsumer
from iopath_bench.models.frameworks import load_framework
from iopath_bench.pipeline.messages import (
    Conditions,
    ConsumerReady,
    GpuDecodingFailed,
    GpuDecodingTimed,
    SampleCosts,
    Setup,
    Training,
)
from iopath_bench.pipeline.record.feed import GpuDecoding, Trial, TrialName
from iopath_bench.pipeline.worker.background import repeating
from iopath_bench.pipeline.worker.stopwatch import Stopwatch
from iopath_bench.pipeline.worker.supply import Supply
from iopath_bench.pipeline.worker.tails import files_read
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain
from iopath_bench.system import gpu
from iopath_bench.system.timing import Schedule, Thresholds

_REPLAYED_BATCHES = 2
# The first steps tune kernels and allocate memory, and are far slower than the rest.
_TUNING_STEPS = 2


class FeedTrials:
    """The trials share a process, because tuning a GPU's kernels takes longer than they do."""

    def __init__(self, given: Conditions, training: Training, channel: Channel) -> None:
        self._training = training
        self._timing = given.timing
        self._channel = channel
        self._stopwatch = Stopwatch(channel, given.clock_origin_s)
        self._model = find_model(training.model)
        self._framework = load_framework(training.framework)
        self._supply = Supply(given, training, self._model, channel)
        self._is_emulated = training.consumer == "emulated"
        self.use_gpu = training.consumer == "gpu"
        if self.use_gpu and not self._framework.has_gpu():
            raise _unusable_gpu(f"{training.framework} {self._framework.VERSION}")
        self._framework.configure(use_gpu=self.use_gpu, seed=training.seed)

    def time_decoding(self, setup: Setup) -> list[Batch]:
        """Also returns the last batches made, for the trials that replay them."""
        latest: deque[Batch] = deque(maxlen=_REPLAYED_BATCHES)
        in_memory = replace(setup, source="memory")
        with self._supply.batches(in_memory, stays_on_host=True) as (batches, _):
            # With nothing to wait for but the loader, no queue can form, so none is drained.
            schedule = self._schedule(self._timing.decode, batches.round_batches)
            self._time("decode", batches.iterator, latest.append, schedule)
        return list(latest)

    def make_consumer(self) -> Consumer:
        self._channel.progress(f"building {self._training.model}")
        if rate := self._training.emulated_samples_per_s:
            return PacedConsumer(self._training.batch_size / rate)
        return self._framework.make_trainer(self._model, use_gpu=self.use_gpu)

    def announce(self, consumer: Consumer, setup: Setup, example: Batch) -> None:
        is_copied = self.copies_batches(setup)
        self._channel.send(
            ConsumerReady(
                framework_version=self._framework.VERSION,
                device=consumer.device,
                gpu_address=gpu.current_address() if self.use_gpu else None,
                precision=consumer.precision,
                batch_bytes=self._framework.batch_bytes(example),
                is_pinned=self._framework.is_pinned(example) if is_copied else None,
            )
        )

    def time_ceiling(self, consumer: Consumer, resident: Iterator[Batch]) -> Trial:
        self._tune(consumer, resident)
        # A paced consumer is as steady as a clock, so the shortest window will do.
        window = self._timing.copy if self._is_emulated else self._timing.ceiling
        schedule = dataclasses.replace(self._schedule(window), is_paced=self._is_emulated)
        trial = self._time("ceiling", resident, consumer.step, schedule)
        consumer.finish()
        return trial

    def copies_batches(self, setup: Setup) -> bool:
        return self.use_gpu and not self._supply.decodes_on_gpu(setup.loader)

    def time_copy(self, consumer: Consumer, host_batches: list[Batch]) -> None:
        def copy(batch: Batch) -> None:
            consumer.to_device(batch)
            consumer.finish()

        self._time("copy", itertools.cycle(host_batches), copy, self._schedule(self._timing.copy))

    def time_delivery(
        self,
        name: TrialName,
        consumer: Consumer,
        setup: Setup,
        *,
        fix: str | None = None,
        thresholds: Thresholds = Schedule.thresholds,
    ) -> Trial:
        steps = 0

        def train(batch: Batch) -> None:
            nonlocal steps
            steps += 1
            consumer.step(consumer.to_device(batch))

        timing = self._timing
        judged = timing.emulated if self._is_emulated else timing.delivered
        window = timing.decode if name == "first-epoch" else judged  # that one is only reported
        with self._supply.batches(setup) as (batches, files):
            if fix:
                self._tune(consumer, map(consumer.to_device, batches.iterator))
            schedule = self._schedule(window, batches.round_batches, batches.prefetch_batches)
            schedule = dataclasses.replace(schedule, thresholds=thresholds)
            trial = self._time(name, batches.iterator, train, schedule, fix)
            if files and not fix:
                made = (steps + batches.prefetch_batches) * self._training.batch_size
                self._channel.send(files_read(files.paths, batches, made))
        consumer.finish()
        return trial

    def time_costs(self, cores: int, consumer: Consumer, resident: Iterator[Batch]) -> None:
        """On a GPU the step is timed meanwhile: a busy hyperthread slows its launching of kernels.

        It is left a CPU of its own. Real workers rest once their queue is full, and these never do.
        """
        can_fork = self._framework.CAN_FORK
        times_step = self.use_gpu and can_fork and cores > 1

        def time_step() -> None:
            if times_step:
                self._time(
                    "busy-ceiling", resident, consumer.step, self._schedule(self._timing.copy)
                )
                consumer.finish()

        self._framework.use_one_thread()
        costs = self._supply.costs(cores - times_step, can_fork=can_fork, meanwhile=time_step)
        self._channel.send(SampleCosts(costs))

    def time_gpu_decoding(self, consumer: Consumer, resident: Iterator[Batch]) -> None:
        """The step and the decoder run flat out together, and neither feeds the other."""
        loader = next(filter(self._supply.decodes_on_gpu, self._training.loaders), None)
        if loader is None:
            return
        with ExitStack() as stack:
            failure = None
            try:
                decode = stack.enter_context(self._supply.gpu_decoder(loader))
                self._channel.progress("starting the GPU's decoder")
                repeats = stack.enter_context(repeating(decode))
            except Exception as error:  # a fix that cannot run must not cost the verdict
                failure = explain(error)
                self._channel.send(GpuDecodingFailed(failure.message, failure.hint))
            if any(self._channel.ranks.gather(failure is not None)):
                return
            schedule = self._schedule(self._timing.storage)
            self._time("decoding-ceiling", resident, consumer.step, schedule)
        consumer.finish()
        samples = repeats.count * self._training.batch_size
        decoding = GpuDecoding(
            samples_per_s=samples / repeats.wall_s, sample_cpu_s=repeats.cpu_s / samples
        )
        self._channel.send(GpuDecodingTimed(decoding))

    def _tune(self, consumer: Consumer, on_device: Iterator[Batch]) -> None:
        for batch in itertools.islice(on_device, _TUNING_STEPS):
            self._channel.progress("warming up the training step")
            consumer.step(batch)
        consumer.finish()

    def _time(
        self,
        name: TrialName,
        batches: Iterator[Batch],
        consume: Callable[[Batch], object],
        schedule: Schedule,
        fix: str | None = None,
    ) -> Trial:
        batch_size = self._training.batch_size
        return self._stopwatch.time_loop(name, batches, consume, batch_size, schedule, fix=fix)

    def _schedule(self, window: Window, round_steps: int = 1, drain_steps: int = 0) -> Schedule:
        return Schedule(
            window=window,
            precision_fraction=self._timing.precision_fraction,
            round_steps=round_steps,
            drain_steps=drain_steps,
        )


def _unusable_gpu(framework: str) -> MeasurementError:
    return MeasurementError(
        f"this machine has a GPU, but {framework} cannot use it.",
        "check CUDA_VISIBLE_DEVICES, and that the framework is a CUDA build which the driver "
        'supports (TensorFlow needs `pip install "tensorflow[and-cuda]"`). '
        "To go on without the GPU, pass --emulate or --device cpu.",
    )
