"""A real DataLoader: around a function that decodes one file, or around a stream of samples."""

import itertools
import mmap
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate, get_worker_info

from iopath_bench.data.reference.contract import Batches, ReferenceLoader, Request, nothing_decodes
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.sharing import shared_now

_PREFETCH_FACTOR = 2

Sample = tuple[torch.Tensor, Any]
Decode = Callable[[str], torch.Tensor]
Stream = Callable[[Request, Sequence[str]], Iterator[Sample]]
"""It goes through the given files for ever."""


class _FileDataset(Dataset[Sample]):
    """Puts the next good image in place of a bad one, so that batches stay whole."""

    def __init__(self, request: Request, decode: Decode) -> None:
        self.paths, self.labels, self.decode = request.paths, request.labels, decode
        self.is_unreadable = multiprocessing.RawArray("b", len(self.paths))
        self.cpu_s = multiprocessing.RawArray("f", len(self.paths))
        self.is_closing = multiprocessing.RawValue("b", False)

    def __getitem__(self, first: int) -> Sample:
        if self.is_closing.value:  # on slow storage, finishing the batch could take minutes
            raise EOFError
        reason = ""
        for index in itertools.chain(range(first, len(self.paths)), range(first)):
            began_s = time.thread_time()
            try:
                image = self.decode(self.paths[index])
            except BAD_FILE as error:
                self.is_unreadable[index] = True
                reason = why_unreadable(error)
            else:
                self.cpu_s[index] = time.thread_time() - began_s
                return image, self.labels[index]
        raise nothing_decodes(reason)

    def unreadable(self) -> list[int]:
        return [index for index, flag in enumerate(bytes(self.is_unreadable)) if flag]


class _StreamDataset(IterableDataset[Sample]):
    """Gives each worker files of its own, so that none is served by another's read."""

    def __init__(self, request: Request, stream: Stream) -> None:
        self.request, self.stream = request, stream
        self.is_closing = multiprocessing.RawValue("b", False)

    def __iter__(self) -> Iterator[Sample]:
        worker, paths = get_worker_info(), self.request.paths
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        samples = self.stream(self.request, paths[first % len(paths) :: step])
        return itertools.takewhile(lambda _: not self.is_closing.value, samples)


@contextmanager
def open_dataloader(request: Request, decode: Decode) -> Iterator[Batches]:
    dataset, count = _FileDataset(request, decode), len(request.paths)
    dataset[0]  # a folder with no good image fails here, and not wrapped in a worker's traceback
    dataset.cpu_s[:] = [0] * count  # that first one also loaded the decoders
    # In a fixed order, workers an epoch apart would read a file together, and share one read.
    rng = random.Random(request.seed)
    sampler = (index for _ in itertools.count() for index in rng.sample(range(count), count))
    with _opened(request, dataset, sampler) as batches:
        batches.unreadable, batches.sample_cpu_s = dataset.unreadable, lambda: dataset.cpu_s[:]
        yield batches


def decoded(request: Request, decode: Decode) -> Iterator[Sample]:
    """In the files' order, for ever."""
    return map(
        _FileDataset(request, decode).__getitem__, itertools.cycle(range(len(request.paths)))
    )


def streaming(stream: Stream) -> ReferenceLoader:
    def open_batches(request: Request) -> AbstractContextManager[Batches]:
        return _opened(request, _StreamDataset(request, stream), None)

    return ReferenceLoader(
        open_batches=open_batches,
        batch_maker=lambda request: batch_maker(request, stream(request, request.paths)),
    )


def batch_maker(request: Request, samples: Iterator[Sample]) -> Callable[[], object]:
    """Does what a worker does for one batch, up to stacking it into shared memory."""
    return lambda: stack_shared([one for one, _ in itertools.islice(samples, request.batch_size)])


def stack_shared(images: list[torch.Tensor]) -> torch.Tensor:
    # Fresh pages of a shared mapping cost what /dev/shm's do, and need no room there.
    shared = mmap.mmap(-1, len(images) * images[0].nbytes)
    batch = torch.frombuffer(shared, dtype=images[0].dtype).view(-1, *images[0].shape)
    return torch.stack(images, out=batch)


@contextmanager
def _opened(
    request: Request, dataset: _FileDataset | _StreamDataset, sampler: Iterator[int] | None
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
