"""Brings a part of the dataset into memory, for the trials that must not wait for storage."""

import os
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from iopath_bench.data.messages import Files
from iopath_bench.data.sources import open_file
from iopath_bench.data.worker.lost_files import nothing_readable
from iopath_bench.process.memfd import memfd_create

_BUDGET_S = 3.0
_THREADS = 16
_MAX_CACHED = 8192
_MAX_COPIED = 1024
_SPARE_DESCRIPTORS = 512


def cached(files: Files, limit_bytes: int) -> Files:
    """As many of the files as could be read into the page cache in a few seconds."""
    return files.select([index for index, _ in _read_some(files, _MAX_CACHED, limit_bytes)])


@contextmanager
def copied(files: Files, limit_bytes: int) -> Iterator[Files]:
    """Copies in anonymous memory. Some file systems cache nothing, and these never touch one."""
    _, max_open = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open, max_open))
    count = min(_MAX_COPIED, max(max_open - _SPARE_DESCRIPTORS, _THREADS))
    copies = files.select([])
    with ExitStack() as stack:
        for index, content in _read_some(files, count, limit_bytes):
            copies.paths.append(memory_file(stack))
            Path(copies.paths[-1]).write_bytes(content)
            copies.labels.append(files.labels[index])
        yield copies


def memory_file(stack: ExitStack) -> str:
    """The path of an empty file in anonymous memory, which lasts as long as `stack`."""
    descriptor = memfd_create("sample")
    stack.callback(os.close, descriptor)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _read_some(files: Files, count: int, limit_bytes: int) -> Iterator[tuple[int, bytes]]:
    deadline, total_bytes = time.monotonic() + _BUDGET_S, 0
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(0, min(count, len(files.paths)), _THREADS):
            contents = pool.map(_read, files.paths[first : first + _THREADS])
            for index, content in enumerate(contents, first):
                if content:
                    total_bytes += len(content)
                    yield index, content
            if total_bytes and (total_bytes >= limit_bytes or time.monotonic() > deadline):
                break
    if not total_bytes:
        raise nothing_readable(files.paths[0])


def _read(path: str) -> bytes | None:
    try:
        with open_file(path) as file:
            return file.read()
    except OSError:
        return None
