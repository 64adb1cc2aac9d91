"""Starts child processes so that none outlives iopath, and none can hang it."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from iopath_bench.process.die_with_parent import dying_with_parent

BARE_PYTHON = (sys.executable, "-I", "-S")
"""With the standard library alone, it starts in a few milliseconds."""
OWN_MODULE = (sys.executable, "-P", "-m")
"""-P keeps a user's `torch.py` in the working folder from being imported."""

_EXIT_WAIT_S = 5  # a process that is stuck in the kernel, on a dead mount, may never go
_POLL_S = 0.2
_PACKAGE_PARENT = str(Path(__file__).parents[2])


@contextmanager
def child(
    command: list[str], *, folder: str = ".", dying_s: float = _EXIT_WAIT_S, **popen: Any
) -> Iterator[Popen[bytes]]:
    """In a process group of its own: Ctrl-C reaches only iopath, which ends the whole group."""
    process = Popen(dying_with_parent(command, folder), start_new_session=True, **popen)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        _close(process, dying_s)


def output_of(command: list[str], timeout_s: float) -> bytes | None:
    """`None` if it has not ended in that time."""
    with (
        suppress(subprocess.TimeoutExpired),
        child(command, dying_s=0.1, stdout=PIPE, stderr=DEVNULL) as process,
    ):
        return process.communicate(timeout=timeout_s)[0]
    return None


@contextmanager
def keeper(command: list[str], timeout_s: float) -> Iterator[str]:
    """Starts the one kind of child that may outlive iopath, and yields the line that it answers.

    A keeper sets something up, and undoes it when its standard input closes, which happens even
    after a SIGKILL. One that does not answer in time is killed, and `TimeoutError` is raised.
    """
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
    process = Popen(command, env=own_environment(), start_new_session=True, **pipes)
    assert process.stdout is not None
    deadline, answer = time.monotonic() + timeout_s, None
    try:
        answer = next(lines_from(process.stdout.fileno(), process, lambda: deadline), b"")
        yield answer.decode()
    finally:
        if answer is None and time.monotonic() > deadline:
            process.kill()
        _close(process, 1 if answer is None else timeout_s)


def _close(process: Popen[bytes], wait_s: float) -> None:
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with suppress(OSError):
            pipe.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(wait_s)


def own_environment() -> dict[str, str]:
    """For a child that imports this package."""
    environment = dict(os.environ)
    if not _PACKAGE_PARENT.endswith("-packages"):  # a checkout, which may not be installed
        paths = filter(None, (_PACKAGE_PARENT, os.environ.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    return environment


def lines_from(pipe: int, process: Popen[bytes], deadline: Callable[[], float]) -> Iterator[bytes]:
    """Until the process ends, which others that hold the pipe open may outlive.

    It raises `TimeoutError` once `time.monotonic` passes the deadline.
    """
    pending, is_open = b"", True
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    while True:
        has_ended = process.poll() is not None  # asked first, or its last words could be missed
        if is_open and poller.poll(_POLL_S * 1000):
            chunk = os.read(pipe, 1 << 20)
            is_open = bool(chunk)
            *lines, pending = (pending + chunk).split(b"\n")
            yield from lines
        elif has_ended:
            return
        elif not is_open:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
        if time.monotonic() > deadline():
            raise TimeoutError


def how_it_ended(return_code: int) -> str:
    if return_code >= 0:
        return f"exited with code {return_code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-return_code).name}"
    return f"was killed by signal {-return_code}"
