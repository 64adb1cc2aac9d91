"""The trials of a catalog model. They share a process, as tuning a GPU's kernels takes long."""

import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.reference.contract import Batch
from iopath_bench.data.worker.lost_files import noticing_lost_files
from iopath_bench.models.catalog import find_model
from iopath_bench.models.consumer import Consumer, PacedConsumer
from iopath_bench.models.frameworks import load_framework
from iopath_bench.pipeline.messages import (
    CostsTimed,
    GpuDecodingTimed,
    GpuFound,
    ModelBuilt,
    Setup,
    TimeModel,
)
from iopath_bench.pipeline.record.feed import GpuDecoding, Trial, TrialName
from iopath_bench.pipeline.worker.costs import repeating
from iopath_bench.pipeline.worker.supply import Supply, files_read
from iopath_bench.pipeline.worker.trials import Trials
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu

_REPLAYED_BATCHES = 2
# The first steps tune kernels and allocate memory, and are far slower than the rest.
_TUNING_STEPS = 2


def time_model(job: TimeModel, channel: Channel) -> None:
    channel.progress(f"loading {job.settings.framework}")
    training = _Training(job, channel)
    with noticing_lost_files(job.data.files.paths, channel):
        if job.fixes:
            training.time_fixes()
        else:
            training.time_stages()


class _Training:
    _consumer: Consumer

    def __init__(self, job: TimeModel, channel: Channel) -> None:
        self._job, self._channel, self._timing = job, channel, job.settings.timing
        self._model = find_model(job.settings.model)
        self._framework = load_framework(job.settings.framework)
        self._trials = Trials(job, channel, lambda _batch: job.batch_size)
        self._supply = Supply(job, self._model, channel)
        self._use_gpu = job.consumer == "gpu"
        if self._use_gpu and not self._framework.has_gpu():
            raise MeasurementError(
                f"this machine has a GPU, but {job.settings.framework} {self._framework.VERSION} "
                "cannot use it.",
                "check CUDA_VISIBLE_DEVICES, and that the framework is a CUDA build which the "
                'driver supports (TensorFlow needs `pip install "tensorflow[and-cuda]"`). '
                "To go on without the GPU, pass --emulate or --device cpu.",
            )
        self._framework.configure(use_gpu=self._use_gpu, seed=job.settings.seed)

    def time_stages(self) -> None:
        job, trials, framework = self._job, self._trials, self._framework
        host_batches: deque[Batch] = deque(maxlen=_REPLAYED_BATCHES)
        with self._supply.batches(replace(job.setup, source="memory"), on_host=True) as (made, _):
            trials.loader_alone(made, host_batches.append)
        consumer = self._make_consumer()
        is_copied = self._use_gpu and not job.loaders[job.setup.loader].decodes_on_gpu
        built = ModelBuilt(
            framework_version=framework.VERSION,
            device=consumer.device,
            precision=consumer.precision,
            batch_bytes=framework.batch_bytes(host_batches[0]),
            is_pinned=framework.is_pinned(host_batches[0]) if is_copied else None,
        )
        self._channel.send(built)
        if self._use_gpu:
            self._channel.send(GpuFound(gpu.current_address()))
        resident = itertools.cycle([consumer.to_device(batch) for batch in host_batches])
        self._tune(resident)
        ceiling = trials.ceiling(consumer, resident)
        if is_copied:
            trials.copy(consumer, host_batches)
        host_batches.clear()
        if job.with_first_epoch:
            self._time_fed("first-epoch", replace(job.setup, source="cold"))
        fed_fraction = self._time_fed("delivered", job.setup).samples_per_s / ceiling.samples_per_s
        if fed_fraction < 1 - job.settings.warn_starved_fraction:
            self._time_costs(resident)
            self._time_gpu_decoding(resident)

    def time_fixes(self) -> None:
        self._make_consumer()
        for fix in self._job.fixes:
            assert fix.change is not None
            source = "memory" if fix.change.in_memory else self._job.setup.source
            setup = Setup(loader=fix.change.loader, workers=fix.change.workers, source=source)
            self._time_fed("fix", setup, fix.id)

    def _make_consumer(self) -> Consumer:
        self._channel.progress(f"building {self._job.settings.model}")
        if rate := self._job.emulated_samples_per_s:
            self._consumer = PacedConsumer(self._job.batch_size / rate)
        else:
            self._consumer = self._framework.make_trainer(self._model, use_gpu=self._use_gpu)
        return self._consumer

    def _tune(self, on_device: Iterator[Batch]) -> None:
        for batch in itertools.islice(on_device, _TUNING_STEPS):
            self._channel.progress("warming up the training step")
            self._consumer.step(batch)
        self._consumer.finish()

    def _time_fed(self, name: TrialName, setup: Setup, fix: str | None = None) -> Trial:
        consumer, steps = self._consumer, 0

        def train(batch: Batch) -> None:
            nonlocal steps
            steps += 1
            consumer.step(consumer.to_device(batch))

        with self._supply.batches(setup) as (batches, files):
            if fix:
                self._tune(map(consumer.to_device, batches.iterator))
            trial = self._trials.fed(name, batches, train, fix)
            if files and not fix:
                made = (steps + batches.prefetch_batches) * self._job.batch_size
                self._channel.send(files_read(files.paths, batches, made))
        consumer.finish()
        return trial

    def _time_costs(self, resident: Iterator[Batch]) -> None:
        """On a GPU the step is timed meanwhile: a busy hyperthread slows its launching of kernels.

        It is left a CPU of its own. Real workers rest once their queue is full, and these never do.
        """
        cores, can_fork = self._job.cores, self._framework.CAN_FORK
        times_step = self._use_gpu and can_fork and cores > 1

        def time_step() -> None:
            if times_step:
                self._trials.loop("busy-ceiling", resident, self._consumer.step, self._timing.copy)
                self._consumer.finish()

        self._framework.use_one_thread()
        costs = self._supply.costs(cores - times_step, can_fork=can_fork, meanwhile=time_step)
        self._channel.send(CostsTimed(costs))

    def _time_gpu_decoding(self, resident: Iterator[Batch]) -> None:
        """The step and the decoder run flat out together, and neither feeds the other."""
        loader = next((name for name, one in self._job.loaders.items() if one.decodes_on_gpu), None)
        if loader is None:
            return
        with ExitStack() as stack:
            repeats = None
            with self._supply.reporting_failure(loader):
                decode = stack.enter_context(self._supply.gpu_decoder(loader))
                self._channel.progress("starting the GPU's decoder")
                repeats = stack.enter_context(repeating(decode))
            if not all(self._channel.ranks.gather(repeats is not None)) or repeats is None:
                return
            step, window = self._consumer.step, self._timing.storage
            self._trials.loop("decoding-ceiling", resident, step, window)
        self._consumer.finish()
        samples = repeats.count * self._job.batch_size
        rate, cpu_s = samples / repeats.wall_s, repeats.cpu_s / samples
        self._channel.send(GpuDecodingTimed(GpuDecoding(samples_per_s=rate, sample_cpu_s=cpu_s)))
