"""The storage stage: a loader's reads, with nothing done to the bytes."""

import multiprocessing
import os
import random
import time
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import BinaryIO, cast

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.worker import packing, preloading
from iopath_bench.data.worker.direct_reads import DirectReader
from iopath_bench.data.worker.lost_files import nothing_readable, noticing_lost_files
from iopath_bench.loaders.reading import mapped_records, open_sample
from iopath_bench.pipeline.messages import TimeReads
from iopath_bench.pipeline.worker.stopwatch import Stopwatch
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule

# A cgroup hands out its I/O budget every 100 ms; ticks of a multiple of that see no beat.
_TICK_S = 0.2
_PAGE_BYTES = 4096
_PIL_HEADER_BYTES = 16
_CHUNK_BYTES = 65536  # PIL's
_TFRECORD_BUFFER_BYTES = 262144  # above the usual read-ahead, so it makes fewer requests
_LARGEST_READ_BYTES = 2**23
_STAND_IN_BYTES, _MIN_STAND_IN_BYTES, _MAX_STAND_IN_BYTES = 2**27, 2**21, 2**24

Reader = Callable[[BinaryIO, int], Iterator[int]]
"""Reads one file, given a sample's size, and yields a count as it gets through samples."""


def _chunked(file: BinaryIO, _sample_bytes: int) -> Iterator[int]:
    """As PIL does. It costs several requests a file, which matters under a cap on requests."""
    file.read(_PIL_HEADER_BYTES)
    file.seek(0)
    while len(file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
        pass
    yield 1


def _whole(file: BinaryIO, sample_bytes: int) -> Iterator[int]:
    if sample_bytes <= _LARGEST_READ_BYTES:
        file.read()
    else:
        while file.read(_LARGEST_READ_BYTES):
            pass
    yield 1


def _first_page(file: BinaryIO, _sample_bytes: int) -> Iterator[int]:
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # or read-ahead enlarges it
    os.read(file.fileno(), _PAGE_BYTES)
    yield 1


def _stream(file: BinaryIO, sample_bytes: int, request_bytes: int = _CHUNK_BYTES) -> Iterator[int]:
    unclaimed = 0
    while chunk := os.read(file.fileno(), request_bytes):
        samples, unclaimed = divmod(unclaimed + len(chunk), sample_bytes)
        yield samples


def _records(file: BinaryIO, sample_bytes: int) -> Iterator[int]:
    return (1 for _ in mapped_records(file, sample_bytes, random.Random()))


_READERS: dict[ReadPattern, Reader] = {
    "whole": _whole,
    "chunked": _chunked,
    "first-page": _first_page,
    "stream": _stream,
    "buffered-stream": partial(_stream, request_bytes=_TFRECORD_BUFFER_BYTES),
    "records": _records,
}


def time_reads(job: TimeReads, channel: Channel) -> None:
    given = job.conditions
    with noticing_lost_files(given.files.paths, channel), ExitStack() as stack:
        if job.on_stand_ins:
            size = min(
                max(_STAND_IN_BYTES // job.readers, _MIN_STAND_IN_BYTES), _MAX_STAND_IN_BYTES
            )
            size = max(size, 2 * job.sample_bytes)
            paths = stack.enter_context(
                packing.random_files(given.folder, job.readers, size, channel)
            )
        elif given.cache == "cold":
            paths = given.files.share_of(channel.ranks).paths
        else:
            paths = preloading.cached(
                given.files.share_of(channel.ranks), given.preload_limit_bytes
            ).paths
        _time_readers(job, paths, channel)


def _time_readers(job: TimeReads, paths: Sequence[str], channel: Channel) -> None:
    context, given = multiprocessing.get_context("fork"), job.conditions
    # Each reader has files of its own, so none is served by another's read.
    count = min(job.readers, len(paths))
    counts = cast(MutableSequence[int], context.RawArray("q", count))
    readers = [
        context.Process(target=_keep_reading, args=(job, paths[slot::count], counts, slot))
        for slot in range(count)
    ]
    stopwatch, counted = Stopwatch(channel, given.clock_origin_s), 0

    def tick() -> Step:
        nonlocal counted
        before = counted
        while counted == before:
            exit_codes = [reader.exitcode for reader in readers]
            if any(exit_codes):
                raise MeasurementError("a reader process died.", "`dmesg` may say why.")
            if None not in exit_codes:
                raise nothing_readable(paths[0])
            time.sleep(_TICK_S)
            counted = sum(counts)
        return Step(time_s=stopwatch.now(), samples=counted - before, wait_s=None)

    timing = given.timing
    schedule = Schedule(window=timing.storage, precision_fraction=timing.precision_fraction)
    with ExitStack() as stack:
        for reader in readers:
            reader.start()
            stack.callback(reader.kill)
        stopwatch.time(job.name, tick, schedule, readers=count)


def _keep_reading(
    job: TimeReads, paths: Sequence[str], counts: MutableSequence[int], slot: int
) -> None:
    """Returns only after a pass over the files that gave no sample."""
    read = DirectReader(job.pattern).read if job.is_direct else partial(_read_buffered, job)
    before = None
    while counts[slot] != before:
        before = counts[slot]
        for path in paths:
            with suppress(OSError):  # the loader's own trial counts and names the files that fail
                for samples in read(path):
                    counts[slot] += samples


def _read_buffered(job: TimeReads, path: str) -> Iterator[int]:
    with open_sample(path, cold=job.conditions.cache == "cold") as file:
        yield from _READERS[job.pattern](file, job.sample_bytes)
