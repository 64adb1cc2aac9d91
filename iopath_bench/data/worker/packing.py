"""Large files that a trial needs for a while: a loader's shards, or random stand-ins for them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import cast

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.reference.contract import LoaderModule, PackedLoaderModule, Request
from iopath_bench.data.worker.preloading import memory_file
from iopath_bench.process.channel import Channel

_SAMPLES_IN_A_SHARD = 128
_SAMPLES_IN_A_SHARD_IN_MEMORY = 48


@contextmanager
def packed(
    loader: LoaderModule, request: Request, folder: str | None, channel: Channel
) -> Iterator[Request]:
    """The request for a shard for each worker: in `folder`, or with none in memory."""
    count = max(1, request.workers)
    with ExitStack() as stack:
        if folder is None:
            shards, samples = (
                [memory_file(stack) for _ in range(count)],
                _SAMPLES_IN_A_SHARD_IN_MEMORY,
            )
        else:
            shards, samples = stack.enter_context(_new_files(folder, count)), _SAMPLES_IN_A_SHARD
        channel.progress("packing shards")
        with _explained(folder):
            cast(PackedLoaderModule, loader).pack(request, shards, samples)
            for shard in shards if folder else ():
                channel.progress("packing shards")
                _write_back(shard)
        yield replace(request, paths=shards, originals=request.paths)


@contextmanager
def random_files(
    folder: str | None, count: int, size: int, channel: Channel
) -> Iterator[list[str]]:
    assert folder is not None
    with _new_files(folder, count) as paths:
        with _explained(folder):
            for path in paths:
                channel.progress("writing files to probe storage with")
                with open(path, "wb") as file:
                    file.write(os.urandom(size))
                _write_back(path)
        yield paths


@contextmanager
def _new_files(folder: str, count: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as own:
        yield [os.path.join(own, f"shard-{index}") for index in range(count)]


def _write_back(path: str) -> None:
    """Dirty pages cannot be evicted, and would pass for a fast disk."""
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())


@contextmanager
def _explained(folder: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = os.path.dirname(folder) if folder else "memory"
        raise MeasurementError(
            f"cannot write shards in {place}: {error.strerror}.",
            "free some space there, or choose another --scratch on the data's file system.",
        ) from error
