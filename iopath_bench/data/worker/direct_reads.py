"""Reads files with O_DIRECT, which reaches storage and leaves the page cache as it was."""

import errno
import mmap
import os
from collections.abc import Iterator

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.catalog import ReadPattern

_PAGE_BYTES, _REQUEST_BYTES = 4096, 2**20


class DirectReader:
    def __init__(self, pattern: ReadPattern) -> None:
        self._pattern = pattern
        # A map begins on a page boundary, as O_DIRECT requires.
        self._buffer = mmap.mmap(-1, _PAGE_BYTES if pattern == "first-page" else _REQUEST_BYTES)

    def read(self, path: str) -> Iterator[int]:
        """Yields 1 for each sample: the file, or each request of a "stream"."""
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
        try:
            while os.readv(descriptor, [self._buffer]) == _REQUEST_BYTES:
                if self._pattern == "stream":
                    yield 1
            if self._pattern != "stream":
                yield 1
        finally:
            os.close(descriptor)


def require_direct_reads(path: str) -> None:
    try:
        list(DirectReader("first-page").read(path))
    except OSError as error:
        why = "its file system refuses O_DIRECT" if error.errno == errno.EINVAL else error.strerror
        raise MeasurementError(f"the job's files cannot be read past the cache: {why}.") from error
