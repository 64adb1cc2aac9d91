"""Starts child processes so that none outlives iopath, and none can hang it."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from iopath_bench.process.die_with_parent import dying_with_parent

_DYING_S = 5  # a process that is stuck in the kernel, on a dead mount, may never go
_POLL_S = 0.2
_PACKAGE_PARENT = str(Path(__file__).parents[2])


@contextmanager
def child(
    command: list[str], *, folder: str = ".", dying_s: float = _DYING_S, **popen: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """In a process group of its own: Ctrl-C reaches only iopath, which ends the whole group."""
    process = subprocess.Popen(dying_with_parent(command, folder), start_new_session=True, **popen)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(dying_s)
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            with suppress(OSError):
                pipe.close()


def own_environment() -> dict[str, str]:
    """For a child that imports this package."""
    environment = dict(os.environ)
    if not _PACKAGE_PARENT.endswith("-packages"):  # a checkout, which may not be installed
        paths = filter(None, (_PACKAGE_PARENT, os.environ.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    return environment


def lines_from(
    pipe: int, process: subprocess.Popen[bytes], deadline: Callable[[], float]
) -> Iterator[bytes]:
    """Until the process ends, which others that hold the pipe open may outlive.

    It raises `TimeoutError` once `time.monotonic` passes the deadline.
    """
    pending = b""
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        has_ended = process.poll() is not None  # asked first, or its last words could be missed
        if poller.poll(_POLL_S * 1000):
            if not (chunk := os.read(pipe, 1 << 20)):
                poller.unregister(pipe)
            *lines, pending = (pending + chunk).split(b"\n")
            yield from lines
        elif has_ended:
            return
        if time.monotonic() > deadline():
            raise TimeoutError


def how_it_ended(return_code: int) -> str:
    if return_code >= 0:
        return f"exited with code {return_code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-return_code).name}"
    return f"was killed by signal {-return_code}"
