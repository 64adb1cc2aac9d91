"""Large files that a trial needs for a while: a loader's shards, or random stand-ins for them."""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.reference.contract import ReferenceLoader, Request
from iopath_bench.data.sources import local
from iopath_bench.data.worker.preloading import memory_file
from iopath_bench.process.channel import Channel

_SAMPLES_ON_DISK, _SAMPLES_IN_MEMORY = 128, 48  # in each shard


@contextmanager
def packed(
    loader: ReferenceLoader, request: Request, folder: str | None, channel: Channel
) -> Iterator[Request]:
    """The request for a shard for each worker: in `folder`, or with none in memory."""
    count, samples = max(1, request.workers), _SAMPLES_ON_DISK if folder else _SAMPLES_IN_MEMORY
    channel.progress(doing := "packing shards")
    with _written(folder, count, loader.packer(request, samples), doing, channel) as shards:
        yield dataclasses.replace(request, files=replace(request.files, paths=shards))


def random_files(
    folder: str | None, count: int, size: int, channel: Channel
) -> AbstractContextManager[list[str]]:
    def write(path: str) -> None:
        Path(path).write_bytes(os.urandom(size))

    return _written(folder, count, write, "writing files to probe storage with", channel)


@contextmanager
def _written(
    folder: str | None, count: int, write: Callable[[str], object], doing: str, channel: Channel
) -> Iterator[list[str]]:
    with ExitStack() as stack:
        try:
            if folder is None:
                paths = [memory_file(stack) for _ in range(count)]
            else:
                own = tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True)
                paths = [os.path.join(own.name, f"shard-{index}") for index in range(count)]
                stack.enter_context(own)
            for path in paths:
                channel.progress(doing)
                write(path)
                local.sync(path)
        except OSError as error:
            place = os.path.dirname(folder) if folder else "memory"
            raise MeasurementError(
                f"cannot write shards in {place}: {error.strerror}.",
                "free some space there, or choose another --scratch on the data's file system.",
            ) from error
        yield paths
