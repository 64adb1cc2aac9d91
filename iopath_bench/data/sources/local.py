"""Files on a mounted file system."""

import mmap
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from iopath_bench.data.sources import Entry, Source

_DIRTY_FOR_S = 60  # the kernel writes dirty pages back after about 30 s
_MAX_DATED, _DATING_BUDGET_S = 4096, 0.3


def _list(folder: str) -> Iterator[Entry]:
    with os.scandir(folder) as entries:
        yield from map(_typed, entries)


def _typed(entry: os.DirEntry[str]) -> Entry:
    try:
        if entry.is_file():
            return Entry(entry.path, "file")
        if entry.is_dir():
            return Entry(entry.path, "folder")
    except OSError:  # `suppress` would slow a listing of millions
        pass
    return Entry(entry.path, "broken-link" if entry.is_symlink() else "other")


def _size(path: str) -> int:
    status = os.stat(path)
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _identify(folder: str) -> tuple[int, int]:
    """Symlinks can form a loop."""
    status = os.stat(folder)
    return status.st_dev, status.st_ino


def _read_range(file: BinaryIO, start: int, length: int) -> bytes:
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
    return os.pread(file.fileno(), length, start)


def evict(file: BinaryIO) -> None:
    """It needs no privilege, and touches no other file."""
    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: str) -> None:
    """Dirty pages cannot be evicted, and would pass for a fast disk."""
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())


def _write_back(paths: Sequence[str]) -> Iterator[None]:
    for path in paths if _any_is_new(paths) else ():
        with suppress(OSError):
            sync(path)
        yield


def _any_is_new(paths: Sequence[str]) -> bool:
    deadline = time.monotonic() + _DATING_BUDGET_S
    for path in paths[:_MAX_DATED]:
        with suppress(OSError):
            if os.stat(path).st_ctime > time.time() - _DIRTY_FOR_S:
                return True
        if time.monotonic() > deadline:
            break
    return False


def read_direct(path: str, buffer: mmap.mmap) -> Iterator[int]:
    """With O_DIRECT, which reaches storage and leaves the page cache as it was.

    It yields each read's length. The buffer is a map, as it must begin on a page boundary.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        while (length := os.readv(descriptor, [buffer])) == len(buffer):
            yield length
        yield length
    finally:
        os.close(descriptor)


SOURCE = Source(
    schemes=("",),
    list=_list,
    size=_size,
    open=lambda path: open(path, "rb"),  # noqa: SIM115 - the caller closes it
    read_range=_read_range,
    evict=evict,
    write_back=_write_back,
    resolve=lambda location: os.path.realpath(os.path.expanduser(location)),
    identify=_identify,
)
