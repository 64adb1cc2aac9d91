"""Sees which files a user's loader reads, and evicts just those from the page cache.

It wraps the functions that open files. An audit hook would come before the file is open, and so
need an `open` of its own, which doubles what a slow network file system charges for each sample.
"""

import mmap
import os
import stat
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import IntFlag
from functools import cache, update_wrapper
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

from iopath_bench.pipeline.worker.seen_files import File, Seen
from iopath_bench.process.memfd import memfd_create

_OPENERS = ("builtins:open", "io:open")
# These take a path, and open it in C.
_READERS = ("cv2:imread", "torchvision.io:read_file", "torchvision.io.image:read_file")
_PREFIXES = ("", "/usr", sys.prefix, sys.base_prefix)
_LIBRARIES = (f"{prefix}/{lib}/" for prefix in _PREFIXES for lib in ("lib", "lib64"))
# The C library keeps these mapped, in any process that looks up a user or translates a message.
_LIBC_CACHES = ("/var/lib/sss/", "/var/db/nscd/", "/var/cache/nscd/", "/usr/share/locale")
_SYSTEM_FOLDERS = ("/etc/", "/proc/", "/sys/", *_LIBRARIES, *_LIBC_CACHES)


class Mode(IntFlag):
    IGNORE = 0
    LOG = 1
    EVICT = 2


class Tracer:
    """Its processes share one file in memory: the mode in the first byte, and then the log."""

    def __init__(self, shared_path: str) -> None:
        self.shared_path = shared_path
        self.is_in_step = False
        """What the training step opens is not the loader's."""
        self._log = os.open(shared_path, os.O_RDWR | os.O_APPEND)
        self._mode = mmap.mmap(self._log, 1)
        self._held: set[File] = set()
        self._mapped: set[File] = set()
        self.wrap()

    def wrap(self) -> None:
        """To be called again once the user's libraries are loaded."""
        for name in (*_OPENERS, *_READERS):
            module, _, function = name.partition(":")
            found = getattr(sys.modules.get(module), function, None)
            if found and not isinstance(found, _Wrapper):
                setattr(sys.modules[module], function, _Wrapper(name, found, self))

    @property
    def mode(self) -> int:
        is_step = self.is_in_step and threading.current_thread() is threading.main_thread()
        return Mode.IGNORE if is_step else self._mode[0]

    @mode.setter
    def mode(self, mode: int) -> None:
        self._mode[0] = mode

    def touch(self, descriptor: int) -> None:
        if not (file := _data_file(os.readlink(f"/proc/self/fd/{descriptor}"), descriptor)):
            return
        if self.mode & Mode.EVICT:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        if self.mode & Mode.LOG:
            os.write(self._log, os.fsencode(f"{file.size_bytes} {file.device} {file.path}\0"))

    def touch_path(self, path: Any) -> None:
        with suppress(OSError, TypeError, ValueError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                self.touch(descriptor)
            finally:
                os.close(descriptor)

    def begin_epoch(self) -> None:
        for file in self._held if self.mode == Mode.EVICT else ():
            self.touch_path(file.path)

    def find_held_files(self) -> None:
        """These were opened before the loader began, or by C code that no wrapper sees."""
        mode, self.mode = self.mode, Mode.IGNORE
        for process in (own := psutil.Process(), *own.children(recursive=True)):
            with suppress(psutil.Error):
                maps = process.memory_maps(grouped=False)
                programs = {one.path for one in maps if "x" in one.perms}
                mapped = _data_files({one.path for one in maps} - programs)
                opened = _data_files(one.path for one in process.open_files() if one.mode == "r")
                self._mapped |= mapped
                self._held |= mapped | opened
        self.mode = mode

    def seen(self, samples: int) -> Seen:
        *entries, _ = os.fsdecode(Path(self.shared_path).read_bytes()[1:]).split("\0")
        fields = (entry.split(" ", 2) for entry in entries)
        opens = Counter(File(path, int(size), int(device)) for size, device, path in fields)
        return Seen(opens, self._held, self._mapped, samples)


class _Wrapper:
    """Not a function: like the built-in that it stands for, it must not bind as a method."""

    def __init__(self, name: str, original: Callable[..., Any], tracer: Tracer) -> None:
        update_wrapper(self, original)
        self._name, self._original, self._tracer = name, original, tracer

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._name,)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self._tracer.mode == Mode.IGNORE:
            return self._original(*arguments, **options)
        if self._name in _READERS:
            self._tracer.touch_path(arguments[0] if arguments else None)
            return self._original(*arguments, **options)
        file = self._original(*arguments, **options)
        with suppress(OSError):  # a pipe cannot be evicted
            if not file.writable():
                self._tracer.touch(file.fileno())
        return file


@cache
def tracer_for(shared_path: str) -> Tracer:
    """A forked worker inherits its parent's. One that was spawned makes its own."""
    return Tracer(shared_path)


def start_tracer() -> Tracer:
    os.write(descriptor := memfd_create("opened-files"), bytes([Mode.IGNORE]))
    return tracer_for(f"/proc/{os.getpid()}/fd/{descriptor}")


def start_worker(shared_path: str, then: Callable[[int], object] | None, worker: int) -> None:
    """A DataLoader's `worker_init_fn`, in front of the user's own."""
    tracer_for(shared_path)
    if then:
        then(worker)


def _data_files(paths: Iterable[str]) -> set[File]:
    """Libraries also hold semaphores and buffers in /dev/shm, and keep a model's weights mapped."""
    return {
        file
        for path in paths
        if not (path.startswith("/dev/") or path.endswith(".safetensors"))
        and (file := _data_file(path, path))
    }


def _data_file(path: str, handle: str | int) -> File | None:
    if not path.startswith("/") or path.startswith(_SYSTEM_FOLDERS) or "/site-packages/" in path:
        return None
    with suppress(OSError):
        status = os.stat(handle)
        if stat.S_ISREG(status.st_mode) and status.st_size and status.st_nlink:
            return File(path, status.st_size, status.st_dev)
    return None
