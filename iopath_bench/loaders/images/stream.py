"""Keeps worker processes and one thread a few batches ahead of the training loop."""

import atexit
import gc
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext, suppress
from weakref import WeakSet

import torch
from torch.utils.data import DataLoader, Dataset

from iopath_bench.loaders.images.assembly import Assembler, DeviceBatch, Output
from iopath_bench.loaders.images.batch_buffers import BatchBuffer
from iopath_bench.loaders.images.reader import BatchReader
from iopath_bench.loaders.images.sampling import BatchIndices

PREFETCH_FACTOR = 2
BATCHES_AHEAD = 2

Stream = Generator[DeviceBatch, None, None]

_OPEN = WeakSet[Stream]()


def stream_batches(
    reader: BatchReader, sampler: Iterable[BatchIndices], output: Output, workers: int, seed: int
) -> Stream:
    """`sampler` is endless. Closing the stream ends the workers and the thread."""
    _OPEN.add(stream := _stream(reader, sampler, output, workers, seed))
    return stream


@atexit.register
def _close_all() -> None:
    """Before multiprocessing kills the workers in the middle of handing a batch over."""
    for stream in list(_OPEN):
        with suppress(ValueError):  # a daemon thread is inside it
            stream.close()


def _stream(
    reader: BatchReader, sampler: Iterable[BatchIndices], output: Output, workers: int, seed: int
) -> Stream:
    """The caller's thread waits for the workers, so Ctrl-C works, and ours waits for no disk."""
    owner = os.getpid()
    with ExitStack() as stack:
        buffers = start_workers(reader, sampler, output.device, workers, seed)
        stack.callback(end_workers, buffers)
        stack.callback(setattr, reader.is_closing, "value", True)
        assembler = stack.enter_context(closing(Assembler(output)))
        thread = ThreadPoolExecutor(1, "iopath-loader")
        stack.callback(thread.shutdown, cancel_futures=True)
        ahead: deque[Future[DeviceBatch]] = deque()
        try:
            for buffer in buffers:
                # Claimed first: once the thread is at work, each call here waits for the GIL.
                batch = ahead.popleft().result().claimed() if len(ahead) == BATCHES_AHEAD else None
                ahead.append(thread.submit(assembler.assemble, buffer))
                if batch:
                    yield batch
        except (ConnectionError, EOFError) as error:  # the DataLoader may not see it as dead yet
            raise RuntimeError("a worker died while it handed over a batch.") from error
        finally:
            if os.getpid() != owner:  # collected as garbage in some other loader's worker
                stack.pop_all()


def start_workers(
    reader: Dataset[BatchBuffer],
    sampler: Iterable[BatchIndices],
    device: torch.device,
    workers: int,
    seed: int = 0,
) -> Iterator[BatchBuffer]:
    """`seed` is behind `get_worker_info().seed`."""
    is_cuda = device.type == "cuda"
    loader = DataLoader(
        reader,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        pin_memory=is_cuda,  # which also has a thread receive the buffers, and not the caller
        prefetch_factor=PREFETCH_FACTOR if workers else None,
        worker_init_fn=_leave_inherited_objects_alone,
        generator=torch.Generator().manual_seed(seed),  # or it would draw from the training's
    )
    if workers and is_cuda:
        gc.collect()  # a worker that frees its parent's CUDA garbage dies
    with torch.cuda.device(device) if is_cuda else nullcontext():
        return iter(loader)


def end_workers(buffers: Iterator[BatchBuffer]) -> None:
    """Dropping the iterator is the public way, but an exception's traceback would hold on to it."""
    try:
        getattr(buffers, "_shutdown_workers", lambda: None)()
    finally:  # torch's SIGCHLD handler raises in there for a dead worker, and leaves their threads
        for queue in getattr(buffers, "_index_queues", ()):
            queue.cancel_join_thread()
            queue.close()


def _leave_inherited_objects_alone(_worker: int) -> None:
    """Collecting would also touch, and so copy, every page of them."""
    gc.freeze()
