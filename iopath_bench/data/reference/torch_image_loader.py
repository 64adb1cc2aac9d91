"""The `ImageLoader` that users import, looped over for ever, with whole batches."""

import itertools
import math
import mmap
import multiprocessing
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import torch
from torch.utils.data import Dataset

from iopath_bench.data.reference.contract import (
    Batch,
    Batches,
    ReferenceLoader,
    Request,
    nothing_decodes,
)
from iopath_bench.data.reference.torch_batches import stack_shared
from iopath_bench.loaders.images import stream
from iopath_bench.loaders.images.assembly import Assembler
from iopath_bench.loaders.images.batch_buffers import BatchBuffer
from iopath_bench.loaders.images.dataset import Samples
from iopath_bench.loaders.images.devices import Decoder
from iopath_bench.loaders.images.loader import ImageLoader, stages_of
from iopath_bench.loaders.sharing import shared_now

_RESENDING_WORKERS = 2  # one alone could be slower than the decoder


class _RequestedSamples(Samples):
    """Read from the request's source and format, and repeated if they cannot fill a batch."""

    def __init__(self, request: Request, decoder: Decoder) -> None:
        repeats = math.ceil(request.batch_size / len(request.paths))
        super().__init__(list(zip(request.paths, request.labels, strict=True)) * repeats)
        self._request, self._decoder = request, decoder
        # On the CPU the check adds to the first epoch's cost, and a job has many more epochs.
        self.skips_damage_check = decoder == "cpu"
        self.cpu_s = multiprocessing.RawArray("f", len(request.paths))

    def open(self, index: int) -> AbstractContextManager[BinaryIO]:
        opening = self._request.open_image(self.path(index))
        return self._timed(opening, index) if self._decoder == "cpu" else opening

    @contextmanager
    def _timed(self, opening: AbstractContextManager[BinaryIO], index: int) -> Iterator[BinaryIO]:
        began_s = time.thread_time()
        with opening as image:
            yield image  # and it is decoded here
        self.cpu_s[index % len(self.cpu_s)] = time.thread_time() - began_s


def _build(
    request: Request, samples: Samples, decoder: Decoder | None, *, shuffle: bool = True
) -> ImageLoader:
    """With no decoder it stays on the host, and leaves normalising to the step, as uint8."""
    return ImageLoader(
        samples,
        request.batch_size,
        size=request.input_size,
        device="cuda" if decoder else "cpu",
        decode=decoder or "cpu",
        dtype=None if decoder else torch.uint8,
        channels_last=True,
        workers=request.workers,
        shuffle=shuffle,
        drop_last=True,
        seed=request.seed,
        rank=0,  # the request has only this rank's files
        world_size=1,
        on_error="skip",
    )


@contextmanager
def _open_batches(decoder: Decoder, request: Request) -> Iterator[Batches]:
    samples = _RequestedSamples(request, decoder)
    uses_gpu = decoder == "gpu" or (request.for_gpu and not request.stays_on_host)
    with (
        _build(request, samples, decoder if uses_gpu else None) as loader,
        closing(_whole_batches(loader, request)) as batches,
    ):
        yield Batches(
            iterator=batches if uses_gpu else (_as_sent(one, request) for one in batches),
            round_batches=max(1, request.workers),
            # Skipping holds one more back.
            prefetch_batches=request.workers * stream.PREFETCH_FACTOR + stream.BATCHES_AHEAD + 1,
            unreadable=lambda: [i for i, one in enumerate(request.paths) if one in loader.skipped],
            sample_cpu_s=lambda: samples.cpu_s[:],
        )


def _whole_batches(loader: ImageLoader, request: Request) -> Generator[Batch, None, None]:
    """A batch that lost samples is padded, as a new size would have the step tuned anew.

    For each batch's worth of padding one is dropped, so that bad files do not add to the rate.
    """
    size, padding = request.batch_size, 0
    while len(loader.skipped) < len(request.paths):
        for images, labels in loader:
            if (count := len(labels)) == size:
                yield images, labels
            elif (padding := padding + size - count) >= size:
                padding -= size
            else:
                again = torch.arange(size, device=labels.device) % count
                yield images[again], labels[again]
    raise nothing_decodes(next(iter(loader.skipped.values())))


def _as_sent(batch: Batch, request: Request) -> Batch:
    """As the loader would copy it to a GPU: with the channels last, and pinned."""
    pixels, labels = batch[0].permute(0, 2, 3, 1), batch[1]
    if not request.for_gpu:
        return pixels, labels
    # torch's own copy would start threads here, and their spinning would count as decoding.
    pinned = torch.empty(pixels.shape, dtype=pixels.dtype, pin_memory=True)
    pinned.numpy()[:] = pixels.numpy()
    return pinned, labels.pin_memory()


def _batch_maker(decoder: Decoder, request: Request) -> Callable[[], object]:
    """The workers' part alone, up to the copy into shared memory. It needs no GPU."""
    loader = _build(request, _RequestedSamples(request, decoder), None, shuffle=False)
    reader, indices, _ = stages_of(loader, decoder)

    def make() -> None:
        gathered = reader.gather(next(indices))
        if gathered.pixels:  # a worker copies them once, straight into shared memory
            stack_shared(list(gathered.pixels.values()))
        jpegs = replace(gathered, pixels={}).build().jpegs
        mmap.mmap(-1, jpegs.nbytes or 1).write(jpegs.numpy().data)

    return make


@contextmanager
def _open_decoder(request: Request) -> Iterator[Callable[[], object]]:
    """Each buffer comes from a worker: receiving it takes the GIL from the step too."""
    loader = _build(request, _RequestedSamples(request, "gpu"), "gpu")
    reader, indices, output = stages_of(loader, loader.decode)  # which raises if it cannot decode
    batch = next(indices)
    buffers = stream.start_workers(
        _Resender(reader[batch]), itertools.repeat(batch), output.device, _RESENDING_WORKERS
    )
    try:
        with closing(Assembler(output)) as assembler:
            yield lambda: assembler.assemble(next(buffers))
    finally:
        stream.end_workers(buffers)


class _Resender(Dataset[BatchBuffer]):
    """Sends one buffer again and again, in new shared memory as a real one is."""

    def __init__(self, buffer: BatchBuffer) -> None:
        self._buffer = buffer

    def __getitem__(self, _batch: object) -> BatchBuffer:
        jpegs = torch.from_numpy(self._buffer.jpegs.numpy())  # a view that is not yet shared
        return replace(self._buffer, jpegs=shared_now(jpegs))


ON_CPU = ReferenceLoader(
    open_batches=partial(_open_batches, "cpu"), batch_maker=partial(_batch_maker, "cpu")
)
ON_GPU = ReferenceLoader(
    open_batches=partial(_open_batches, "gpu"),
    batch_maker=partial(_batch_maker, "gpu"),
    open_decoder=_open_decoder,
)
