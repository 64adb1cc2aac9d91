"""Opens a loader on files that are in the state which a trial calls for."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from iopath_bench.data.catalog import loaders_for
from iopath_bench.data.messages import Files
from iopath_bench.data.reference.contract import Batches, ReferenceLoader, Request, load_loader
from iopath_bench.data.worker import packing, preloading
from iopath_bench.models.catalog import Model
from iopath_bench.pipeline.messages import Conditions, LoaderFailed, Setup, Training
from iopath_bench.pipeline.worker.costs import Maker, in_typical_batches, sample_costs
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain
from iopath_bench.process.messages import Failed

# By whether the framework forks. Small batches make short turns, but one that runs on threads
# needs enough samples to give each some.
_COST_BATCH_BYTES = {True: 500_000, False: 20_000_000}
_MAX_IN_A_COST_BATCH = 16


class Supply:
    def __init__(
        self,
        given: Conditions,
        training: Training,
        model: Model,
        channel: Channel,
    ) -> None:
        self._given, self._training, self._model, self._channel = given, training, model, channel
        self._files = given.files.share_of(channel.ranks)
        self._loaders = loaders_for(model.data, training.framework)

    @contextmanager
    def batches(
        self, setup: Setup, *, stays_on_host: bool = False
    ) -> Iterator[tuple[Batches, Files | None]]:
        """Also gives the dataset's files that the loader reads, unless it reads copies."""
        entry, module = self._loaders[setup.loader], self._module(setup.loader)
        reads_copies = setup.source == "memory" or entry.is_packed or entry.keeps_files_in_memory
        with ExitStack() as stack:
            files = self._files
            if reads_copies:
                files = stack.enter_context(self._copies())
            elif setup.source == "warm":
                self._channel.progress("warming the page cache")
                files = preloading.cached(files, self._given.preload_limit_bytes)
            request = self._request(files, setup.workers)
            if entry.is_packed:
                folder = None if setup.source == "memory" else self._given.folder
                request = stack.enter_context(
                    packing.packed(module, request, folder, self._channel)
                )
            request = replace(request, cold=setup.source == "cold", stays_on_host=stays_on_host)
            yield stack.enter_context(module.open_batches(request)), None if reads_copies else files

    def costs(
        self, cores: int, *, can_fork: bool, meanwhile: Callable[[], object]
    ) -> dict[str, float]:
        self._channel.progress("timing what a sample costs each loader")
        fitting = _COST_BATCH_BYTES[can_fork] // self._model.sample_bytes
        batch_size = max(1, min(fitting, _MAX_IN_A_COST_BATCH))
        names = [name for name in self._training.loaders if not self._loaders[name].decodes_as]
        with self._copies() as copies, ExitStack() as stack:
            typical = in_typical_batches(copies, batch_size)
            plain = replace(self._request(typical, 0 if can_fork else cores), batch_size=batch_size)
            makers = {}
            for name in names:
                try:
                    makers[name] = self._batch_maker(name, plain, stack)
                except Exception as error:  # one broken loader must not cost the others' fixes
                    self._give_up_on(name, explain(error))
            self._channel.ranks.gather()
            seconds = self._given.timing.costs_s
            processes = cores if can_fork else None
            return sample_costs(
                makers,
                batch_size,
                seconds,
                processes=processes,
                meanwhile=meanwhile,
                on_failure=self._give_up_on,
            )

    def _batch_maker(self, name: str, request: Request, stack: ExitStack) -> Maker:
        module = self._module(name)
        if self._loaders[name].is_packed:
            request = stack.enter_context(packing.packed(module, request, None, self._channel))
        return partial(module.batch_maker, request)

    def _give_up_on(self, loader: str, failure: Failed) -> None:
        self._channel.send(LoaderFailed(loader, failure.message, failure.hint))

    def decodes_on_gpu(self, loader: str) -> bool:
        return self._loaders[loader].decodes_on_gpu

    @contextmanager
    def gpu_decoder(self, loader: str) -> Iterator[Callable[[], object]]:
        module = self._module(loader)
        with self._copies() as copies, module.open_decoder(self._request(copies, 0)) as decode:
            yield decode

    @contextmanager
    def _copies(self) -> Iterator[Files]:
        self._channel.progress("reading files into memory")
        with preloading.copied(self._files, self._given.preload_limit_bytes) as copies:
            yield copies

    def _request(self, files: Files, workers: int) -> Request:
        training = self._training
        return Request(
            files=files,
            cold=False,
            batch_size=training.batch_size,
            workers=workers,
            input_size=self._model.input_size,
            class_count=self._model.class_count,
            seed=training.seed + self._channel.ranks.rank,
            for_gpu=training.consumer == "gpu",
        )

    def _module(self, name: str) -> ReferenceLoader:
        return load_loader(name, self._loaders[name])
