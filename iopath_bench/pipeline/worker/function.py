"""The trials of a user's own loader and step."""

import itertools
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from operator import attrgetter
from typing import Any

from iopath_bench.core.errors import InputError
from iopath_bench.data.record import Cache
from iopath_bench.data.reference.contract import Batches
from iopath_bench.models.user_code import blamed_on, build
from iopath_bench.pipeline.messages import CacheSet, GpuFound, TimeFunction
from iopath_bench.pipeline.probe.reporter import Reporter
from iopath_bench.pipeline.probe.torch_data import identify
from iopath_bench.pipeline.record.feed import TrialName
from iopath_bench.pipeline.worker import user_step
from iopath_bench.pipeline.worker.file_tracer import Mode, start_tracer
from iopath_bench.pipeline.worker.seen_files import Seen, choose_cache
from iopath_bench.pipeline.worker.trials import Trials
from iopath_bench.pipeline.worker.user_loader import Counted, UserLoader
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu

# Steps can differ in cost, as with padded sequences, so several are replayed.
_MIN_REPLAYED, _MAX_REPLAYED, _MAX_REPLAYED_BYTES = 2, 16, 2**29
_COLLECTING_S = 3
_EPOCHS_IN_A_WINDOW = 4


def time_function(job: TimeFunction, channel: Channel) -> None:
    channel.progress(f"calling {job.function}()")
    with blamed_on(job.path):
        training = _Training(job, channel)
        if job.fix:
            training.time_fix(job.fix.id)
        else:
            training.time_stages()


class _Training:
    def __init__(self, job: TimeFunction, channel: Channel) -> None:
        self._job, self._channel = job, channel
        self._tracer = start_tracer()  # first, as the user's modules may keep `open` by name
        loader, self._user_step = build(job.path, job.function)
        self._tracer.wrap()
        if self._user_step is None and job.emulated_samples_per_s is None:
            raise InputError(
                f"{job.function}() returned a loader and no step.",
                "return (loader, step), or add --emulate with samples/s or an accelerator.",
            )
        self._loader = UserLoader(loader, self._tracer)
        if job.fix and (change := job.fix.change):
            self._loader.set_workers(change.workers, persistent=change.keeps_workers)
        elif job.workers is not None:
            self._loader.set_workers(job.workers)
        rate = job.emulated_samples_per_s
        self._consumer = user_step.EmulatedStep(rate) if rate else user_step.CpuStep(self._step)
        self._trials = Trials(job, channel, attrgetter("samples"))
        self._trials.in_lockstep = not rate and _has_a_process_group()
        self._epoch_s = float("inf")

    def time_stages(self) -> None:
        examples = self._warm_up()
        seen = self._tracer.seen(sum(example.samples for example in examples))
        cache, with_first_epoch = self._choose_cache(seen, len(examples))
        self._channel.send(CacheSet(cache))
        if (index := self._consumer.gpu_index) is not None:
            self._channel.send(GpuFound(gpu.current_address(index)))
        if seen.files:
            decoded_bytes = sum(user_step.size_bytes(example.batch) for example in examples)
            self._channel.send(seen.summary(decoded_bytes))
        self._time_ceiling(examples)
        examples.clear()
        if with_first_epoch:
            self._time_fed("first-epoch", is_cold=True)
        if cache == "warm" and not all(self._channel.ranks.gather(self._read_an_epoch())):
            self._channel.send(CacheSet(None))
        self._time_fed("delivered", is_cold=cache == "cold")
        with self._batches() as batches:  # last, or it would warm the cache for the fed step
            self._trials.loader_alone(batches)

    def time_fix(self, fix: str) -> None:
        self._warm_up()
        self._time_fed("fix", is_cold=self._job.settings.cache == "cold", fix=fix)

    def _step(self, batch: Any) -> Any:
        self._tracer.is_in_step = True
        try:
            return self._user_step and self._user_step(batch)
        finally:
            self._tracer.is_in_step = False

    def _warm_up(self) -> list[Counted]:
        """Trains on the first batches, which tunes and compiles the step, and returns them."""
        examples: list[Counted] = []
        times_s, held_bytes = [], 0
        is_cold = self._job.settings.cache == "cold"  # then its pace must be the cold one
        self._tracer.mode = Mode.LOG | Mode.EVICT if is_cold else Mode.LOG
        with closing(self._loader.batches()) as batches:
            for counted in itertools.islice(batches, _MAX_REPLAYED):
                self._channel.progress("warming up the training step")
                if not examples:  # before the step has opened files of its own
                    self._tracer.find_held_files()
                examples.append(counted)
                self._consumer.step(user_step.in_new_containers(counted))
                times_s.append(time.monotonic())
                held_bytes += user_step.size_bytes(counted.batch)
                is_enough = held_bytes > _MAX_REPLAYED_BYTES or (
                    times_s[-1] - times_s[0] > _COLLECTING_S
                )
                if any(self._channel.ranks.gather(is_enough)) and len(examples) >= _MIN_REPLAYED:
                    break
        self._tracer.mode = Mode.IGNORE
        batch_s = (times_s[-1] - times_s[0]) / (len(times_s) - 1)
        if self._loader.batch_count or self._loader.epochs_ended:
            self._epoch_s = batch_s * (self._loader.batch_count or len(examples))
        if self._job.emulated_samples_per_s is None:
            self._consumer = user_step.on_its_device(self._step)
        return examples

    def _choose_cache(self, seen: Seen, batches: int) -> tuple[Cache | None, bool]:
        settings = self._job.settings
        choice = choose_cache(
            settings.cache,
            seen,
            self._loader.epoch_fraction(seen.samples, batches),
            self._job.cacheable_bytes,
            has_short_epochs=self._epoch_s <= settings.timing.delivered.max_s,
        )
        is_agreed = all(tuple(other) == choice for other in self._channel.ranks.gather(choice))
        return choice if is_agreed else (None, False)  # the ranks must run the same trials

    def _time_ceiling(self, examples: list[Counted]) -> None:
        consumer, resident = self._consumer, None
        if consumer.gpu_index is not None:
            with suppress(TypeError, RuntimeError, ValueError):  # it works on the host's copy first
                moved = list(map(consumer.to_device, examples))
                consumer.step(user_step.in_new_containers(moved[0]))
                resident = moved
        replayed = map(user_step.in_new_containers, itertools.cycle(resident or examples))
        self._trials.ceiling(consumer, replayed, round_steps=len(examples))
        if resident:
            self._trials.copy(consumer, examples)

    def _read_an_epoch(self) -> bool:
        """Whether it ended in time. The first batches, being prefetched, can make it look short."""
        ended = self._loader.epochs_ended
        deadline_s = time.monotonic() + self._job.settings.timing.delivered.max_s
        with closing(self._loader.batches()) as batches:
            while self._loader.epochs_ended == ended and time.monotonic() < deadline_s:
                self._channel.progress("warming the page cache")
                next(batches)
        return self._loader.epochs_ended > ended

    def _time_fed(self, name: TrialName, *, is_cold: bool, fix: str | None = None) -> None:
        address = self._job.probe_address
        reporter = Reporter(address) if address and name == "delivered" else None
        if reporter and isinstance(self._consumer, user_step.TorchGpuStep):
            identify(reporter.process)
        self._tracer.mode = Mode.EVICT if is_cold else Mode.IGNORE
        # How long a cold epoch takes is not known before the first.
        with self._batches(reporter, in_epochs=name != "first-epoch") as batches:
            self._trials.fed(name, batches, self._consumer.step, fix)
            self._consumer.finish()
            if reporter:
                reporter.stop()
        self._tracer.mode = Mode.IGNORE

    @contextmanager
    def _batches(
        self, reporter: Reporter | None = None, *, in_epochs: bool = True
    ) -> Iterator[Batches]:
        """In whole epochs where they are short, so that each boundary counts once; else bursts."""
        facts, count = self._loader.describe(), self._loader.batch_count
        rounds = facts["workers"] or 1, facts.get("queue_batches", 0)
        window_s = self._job.settings.timing.delivered.max_s
        if in_epochs and count and self._epoch_s * _EPOCHS_IN_A_WINDOW <= window_s:
            rounds = count, 0
        with closing(self._loader.batches(reporter)) as batches:
            yield Batches(iterator=batches, round_batches=rounds[0], prefetch_batches=rounds[1])


def _has_a_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())
