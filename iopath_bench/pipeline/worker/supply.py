"""Opens a reference loader on files that are in the state which a trial calls for."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from iopath_bench.data.messages import Files
from iopath_bench.data.reference.contract import Batches, Request, load_loader
from iopath_bench.data.worker import packing, preloading
from iopath_bench.models.catalog import Model
from iopath_bench.pipeline.messages import FilesRead, LoaderFailed, Setup, TimeModel
from iopath_bench.pipeline.record.feed import SlowTail
from iopath_bench.pipeline.worker.costs import in_typical_batches, sample_costs
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain

# By whether the framework forks. Small batches make short turns, but one that runs on threads
# needs enough samples to give each some.
_COST_BATCH_BYTES = {True: 500_000, False: 20_000_000}
_MAX_COST_BATCH_SIZE = 16
_SLOW_TIMES_THE_MEDIAN, _SLOW_EXAMPLES = 10, 3


class Supply:
    def __init__(self, job: TimeModel, model: Model, channel: Channel) -> None:
        self._job, self._model, self._channel = job, model, channel
        self._files = job.data.files.share_of(channel.ranks)

    @contextmanager
    def batches(
        self, setup: Setup, *, on_host: bool = False
    ) -> Iterator[tuple[Batches, Files | None]]:
        """Also gives the dataset's files that the loader reads, unless it reads copies."""
        entry, data = self._job.loaders[setup.loader], self._job.data
        loader = load_loader(setup.loader, entry)
        reads_copies = setup.source == "memory" or entry.is_packed or entry.keeps_files_in_memory
        with ExitStack() as stack:
            files = self._files
            if reads_copies:
                files = stack.enter_context(self._copies())
            elif setup.source == "warm":
                self._channel.progress("warming the page cache")
                files = preloading.cached(files, data.max_preloaded_bytes)
            request = self._request(files, setup.workers)
            if entry.is_packed:
                folder = None if setup.source == "memory" else data.scratch
                request = stack.enter_context(
                    packing.packed(loader, request, folder, self._channel)
                )
            request = replace(request, cold=setup.source == "cold", stays_on_host=on_host)
            yield stack.enter_context(loader.open_batches(request)), None if reads_copies else files

    def costs(
        self, cores: int, *, can_fork: bool, meanwhile: Callable[[], object]
    ) -> dict[str, float]:
        self._channel.progress("timing what a sample costs each loader")
        fitting = _COST_BATCH_BYTES[can_fork] // self._model.sample_bytes
        batch_size = max(1, min(fitting, _MAX_COST_BATCH_SIZE))
        with self._copies() as copies, ExitStack() as stack:
            typical = in_typical_batches(copies, batch_size)
            plain = replace(self._request(typical, 0 if can_fork else cores), batch_size=batch_size)
            makers = {}
            for name, entry in self._job.loaders.items():
                if entry.decodes_as:
                    continue
                with self.reporting_failure(name):
                    loader, request = load_loader(name, entry), plain
                    if entry.is_packed:
                        packed = packing.packed(loader, plain, None, self._channel)
                        request = stack.enter_context(packed)
                    makers[name] = partial(loader.batch_maker, request)
            self._channel.ranks.gather()
            seconds, processes = self._job.settings.timing.costs_s, cores if can_fork else None
            batch_cpu_s, failures = sample_costs(makers, seconds, processes, meanwhile)
        for name, failure in failures.items():
            self._channel.send(LoaderFailed(name, failure))
        return {name: cpu_s / batch_size for name, cpu_s in batch_cpu_s.items()}

    @contextmanager
    def reporting_failure(self, loader: str) -> Iterator[None]:
        """One broken loader must not cost the verdict, or the other loaders' fixes."""
        try:
            yield
        except Exception as error:
            self._channel.send(LoaderFailed(loader, explain(error)))

    @contextmanager
    def gpu_decoder(self, name: str) -> Iterator[Callable[[], object]]:
        loader = load_loader(name, self._job.loaders[name])
        with self._copies() as copies, loader.open_decoder(self._request(copies, 0)) as decode:
            yield decode

    @contextmanager
    def _copies(self) -> Iterator[Files]:
        self._channel.progress("reading files into memory")
        with preloading.copied(self._files, self._job.data.max_preloaded_bytes) as copies:
            yield copies

    def _request(self, files: Files, workers: int) -> Request:
        return Request(
            files=files,
            cold=False,
            batch_size=self._job.batch_size,
            workers=workers,
            input_size=self._model.input_size,
            class_count=self._model.class_count,
            seed=self._job.settings.seed + self._channel.ranks.rank,
            for_gpu=self._job.consumer == "gpu",
        )


def files_read(paths: Sequence[str], batches: Batches, samples_made: int) -> FilesRead:
    """The files that a loader skipped, and the few that took far longer than the rest."""
    unreadable = [paths[index] for index in batches.unreadable()]
    tried = min(len(paths), len(unreadable) + samples_made)
    return FilesRead(unreadable, len(unreadable) / tried, slow_tail(paths, batches.sample_cpu_s()))


def slow_tail(paths: Sequence[str], cpu_s: Sequence[float]) -> SlowTail | None:
    """By CPU time, which waiting for storage does not touch. Files never read have 0."""
    timed = [(cost, path) for cost, path in zip(cpu_s, paths, strict=False) if cost]
    if not timed:
        return None
    median_s = statistics.median(cost for cost, _ in timed)
    slow = sorted((t for t in timed if t[0] > _SLOW_TIMES_THE_MEDIAN * median_s), reverse=True)
    return SlowTail(
        median_s=median_s,
        slowest_s=max(timed)[0],
        sample_fraction=len(slow) / len(timed),
        time_fraction=sum(cost for cost, _ in slow) / sum(cost for cost, _ in timed),
        examples=tuple(path for _, path in slow[:_SLOW_EXAMPLES]),
    )
