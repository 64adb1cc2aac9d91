"""A real DataLoader around a function that turns one file into one sample."""

import itertools
import mmap
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate, get_worker_info

from iopath_bench.data.reference.contract import Batches, Request, nothing_decodes
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.sharing import shared_now

_PREFETCH_FACTOR = 2

Sample = tuple[torch.Tensor, Any]
Decode = Callable[[str], torch.Tensor]


class _SkippingDataset(Dataset[Sample]):
    """Puts the next good image in place of a bad one, so that batches stay whole."""

    def __init__(self, request: Request, decode: Decode) -> None:
        self.request = request
        self.decode = decode
        self.is_unreadable = multiprocessing.RawArray("b", len(request.paths))
        self.cpu_s = multiprocessing.RawArray("f", len(request.paths))
        self.is_closing = multiprocessing.RawValue("b", False)

    def __getitem__(self, first: int) -> Sample:
        if self.is_closing.value:  # on slow storage, finishing the batch could take minutes
            raise EOFError
        paths, reason = self.request.paths, ""
        for index in itertools.chain(range(first, len(paths)), range(first)):
            began_s = time.thread_time()
            try:
                image = self.decode(paths[index])
            except BAD_FILE as error:
                self.is_unreadable[index] = True
                reason = why_unreadable(error)
            else:
                self.cpu_s[index] = time.thread_time() - began_s
                return image, self.request.labels[index]
        raise nothing_decodes(reason)

    def unreadable(self) -> list[int]:
        return [index for index, flag in enumerate(bytes(self.is_unreadable)) if flag]


class _Stream(IterableDataset[Sample]):
    """Gives each worker files of its own, so that none is served by another's read."""

    def __init__(self, request: Request, samples: Callable[[list[str]], Iterator[Sample]]) -> None:
        self.paths = list(request.paths)
        self.samples = samples
        self.is_closing = multiprocessing.RawValue("b", False)

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        own = self.paths[first % len(self.paths) :: step]
        return itertools.takewhile(lambda _: not self.is_closing.value, self.samples(own))


@contextmanager
def open_dataloader(request: Request, decode: Decode) -> Iterator[Batches]:
    dataset = _SkippingDataset(request, decode)
    dataset[0]  # a folder with no good image fails here, and not wrapped in a worker's traceback
    dataset.cpu_s[:] = [0] * len(request.paths)  # that first one also loaded the decoders
    with _opened(request, dataset, shuffled_epochs(len(request.paths), request.seed)) as batches:
        batches.unreadable, batches.sample_cpu_s = dataset.unreadable, lambda: dataset.cpu_s[:]
        yield batches


@contextmanager
def open_stream(
    request: Request, samples: Callable[[list[str]], Iterator[Sample]]
) -> Iterator[Batches]:
    """`samples` goes through the given files for ever."""
    with _opened(request, _Stream(request, samples), None) as batches:
        yield batches


@contextmanager
def _opened(
    request: Request, dataset: _SkippingDataset | _Stream, sampler: Iterator[int] | None
) -> Iterator[Batches]:
    loader = DataLoader(
        dataset,
        batch_size=request.batch_size,
        sampler=sampler,
        num_workers=request.workers,
        collate_fn=_collate,
        pin_memory=request.for_gpu,
        prefetch_factor=_PREFETCH_FACTOR if request.workers else None,
    )
    # Closing the generator drops the DataLoader's iterator, which is how its workers are stopped.
    with closing(batch for batch in loader) as iterator:
        try:
            yield Batches(
                iterator=iterator,
                round_batches=max(1, request.workers),
                prefetch_batches=request.workers * _PREFETCH_FACTOR,
            )
        finally:
            dataset.is_closing.value = True


def _collate(samples: list[Sample]) -> list[torch.Tensor]:
    return [shared_now(part) for part in default_collate(samples)]


def decoded(request: Request, decode: Decode) -> Iterator[Sample]:
    dataset = _SkippingDataset(request, decode)
    return (dataset[index] for index in itertools.cycle(range(len(request.paths))))


def batch_maker(request: Request, samples: Iterator[Sample]) -> Callable[[], object]:
    """Does what a worker does for one batch, up to stacking it into shared memory."""

    def make() -> torch.Tensor:
        images = [image for image, _ in itertools.islice(samples, request.batch_size)]
        # Fresh pages of a shared mapping cost what /dev/shm's do, and need no room there.
        shared = mmap.mmap(-1, len(images) * images[0].nbytes)
        batch = torch.frombuffer(shared, dtype=images[0].dtype).view(-1, *images[0].shape)
        return torch.stack(images, out=batch)

    return make


def shuffled_epochs(count: int, seed: int) -> Iterator[int]:
    """In a fixed order, workers an epoch apart would read a file together, and share one read."""
    rng = random.Random(seed)
    while True:
        yield from rng.sample(range(count), count)
