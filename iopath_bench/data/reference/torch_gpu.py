"""ImageLoader's GPU path, with whole batches and no end."""

import itertools
import mmap
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import torch
from torch.utils.data import Dataset

from iopath_bench.data.reference.contract import Batch, Batches, Request, nothing_decodes
from iopath_bench.data.reference.torch_batches import shuffled_epochs
from iopath_bench.loaders.images import defaults
from iopath_bench.loaders.images.assembly import Assembler, Output
from iopath_bench.loaders.images.batch_buffers import Parcel
from iopath_bench.loaders.images.crops import RandomCrops
from iopath_bench.loaders.images.order import Order
from iopath_bench.loaders.images.packer import Packer
from iopath_bench.loaders.images.samples import Samples
from iopath_bench.loaders.images.stream import (
    BATCHES_AHEAD,
    PARCELS_AHEAD_EACH,
    Stream,
    end_workers,
    start_workers,
    stream_batches,
)
from iopath_bench.loaders.sharing import shared_now

_RESENDING_WORKERS = 2  # one alone could be slower than the decoder


@contextmanager
def open_batches(request: Request) -> Iterator[Batches]:
    unreadable: set[int] = set()
    stream = stream_batches(_packer(request), _orders(request), _output(request), request.workers)
    with closing(stream):
        yield Batches(
            iterator=_filled_up(stream, request, unreadable),
            round_batches=max(1, request.workers),
            prefetch_batches=request.workers * PARCELS_AHEAD_EACH + BATCHES_AHEAD,
            unreadable=lambda: sorted(unreadable),
        )


def batch_maker(request: Request) -> Callable[[], object]:
    """The workers' part alone, up to the copy into shared memory."""
    packer, orders = _packer(request), _orders(request)

    def make() -> None:
        parcel = packer[next(orders)]
        for piece in (parcel.jpegs, parcel.pixels):
            mmap.mmap(-1, piece.nbytes or 1).write(piece.numpy().data)

    return make


@contextmanager
def open_decoder(request: Request) -> Iterator[Callable[[], object]]:
    """Each parcel comes from a worker: receiving it takes the GIL from the step too."""
    output, order = _output(request), next(_orders(request))
    resender = _Resender(_packer(request)[order])
    parcels = start_workers(resender, itertools.repeat(order), output.device, _RESENDING_WORKERS)
    try:
        with closing(Assembler(output)) as assembler:
            yield lambda: assembler.assemble(next(parcels))
    finally:
        end_workers(parcels)


class _Resender(Dataset[Parcel]):
    """Sends one parcel again and again, in new shared memory as a real one is."""

    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel

    def __getitem__(self, _order: Order) -> Parcel:
        jpegs = torch.from_numpy(self._parcel.jpegs.numpy())  # a view that is not yet shared
        return replace(self._parcel, jpegs=shared_now(jpegs))


def _packer(request: Request) -> Packer:
    samples = Samples(zip(request.paths, request.labels, strict=True))
    crops = RandomCrops(size=request.input_size)
    return Packer(samples, crops, seed=request.seed, leaves_jpegs=True, cold=request.cold)


def _orders(request: Request) -> Iterator[Order]:
    indices = shuffled_epochs(len(request.paths), request.seed)
    for turn in itertools.count():
        yield Order(turn, list(itertools.islice(indices, request.batch_size)))


def _output(request: Request) -> Output:
    device = defaults.device("cuda")
    defaults.decoder("gpu", device)  # which says what is missing, if anything is
    return Output(device=device, size=request.input_size, channels_last=True)


def _filled_up(stream: Stream, request: Request, unreadable: set[int]) -> Iterator[Batch]:
    """Good samples take the place of bad ones: a batch of a new size would be tuned anew."""
    for batch in stream:
        unreadable.update(batch.failures)
        if len(unreadable) == len(request.paths):
            raise nothing_decodes(next(iter(batch.failures.values())))
        if not batch.failures:
            yield batch.images, batch.labels
        elif count := len(batch.labels):
            again = torch.arange(request.batch_size, device=batch.labels.device) % count
            yield batch.images[again], batch.labels[again]
