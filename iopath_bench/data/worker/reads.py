"""The requests that each kind of loader makes of storage, with nothing done to the bytes."""

import mmap
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.sources import local, open_file, source_of

_PAGE_BYTES = 4096
_PIL_HEADER_BYTES, _PIL_CHUNK_BYTES = 16, 65536
# TFRecordDataset's buffer is above the usual read-ahead, so it makes fewer requests.
_STREAM_REQUEST_BYTES = {"stream": 65536, "buffered-stream": 262144}
_MAX_REQUEST_BYTES, _DIRECT_REQUEST_BYTES = 2**23, 2**20


def file_reader(
    pattern: ReadPattern, sample_bytes: int, *, cold: bool, direct: bool = False
) -> Callable[[str], Iterator[int]]:
    """Its result reads one file, and yields a count as it gets through samples.

    `direct` reads local files with O_DIRECT, and evicts nothing.
    """
    if direct:
        request_bytes = _PAGE_BYTES if pattern == "first-page" else _DIRECT_REQUEST_BYTES
        return partial(_read_direct, pattern, mmap.mmap(-1, request_bytes))
    return partial(_read, pattern, sample_bytes, cold)


def _read(pattern: ReadPattern, sample_bytes: int, cold: bool, path: str) -> Iterator[int]:
    with open_file(path, cold=cold) as file:
        match pattern:
            case "stream" | "buffered-stream":
                unbuffered, unclaimed = getattr(file, "raw", file), 0
                while chunk := unbuffered.read(_STREAM_REQUEST_BYTES[pattern]):
                    samples, unclaimed = divmod(unclaimed + len(chunk), sample_bytes)
                    yield samples
                return
            case "records":
                yield from (1 for _ in mapped_records(file, sample_bytes, random.Random()))
                return
            case "chunked":  # as PIL reads: several requests a file, which matters under a cap
                file.read(_PIL_HEADER_BYTES)
                file.seek(0)
                while len(file.read(_PIL_CHUNK_BYTES)) == _PIL_CHUNK_BYTES:
                    pass
            case "first-page":
                source_of(path).read_range(file, 0, _PAGE_BYTES)
            case "whole" if sample_bytes <= _MAX_REQUEST_BYTES:
                file.read()
            case "whole":
                while file.read(_MAX_REQUEST_BYTES):
                    pass
        yield 1


def _read_direct(pattern: ReadPattern, buffer: mmap.mmap, path: str) -> Iterator[int]:
    """A sample is the file, or each whole request of a stream."""
    for length in local.read_direct(path, buffer):
        if pattern == "first-page":
            break
        if pattern == "stream":
            yield length // len(buffer)
    yield pattern != "stream"


def mapped_records(
    file: BinaryIO, size: int, rng: random.Random
) -> Iterator[tuple[int, bytearray]]:
    """Each record of `size` bytes once, with its index, in a random order, through a map."""
    with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        mapped.madvise(mmap.MADV_RANDOM)
        starts = range(0, len(mapped) - size + 1, size)
        for start in rng.sample(starts, len(starts)):
            before = start % mmap.PAGESIZE
            # One request for the record, and not one for each of its pages.
            mapped.madvise(mmap.MADV_WILLNEED, start - before, before + size)
            yield start // size, bytearray(mapped[start : start + size])
