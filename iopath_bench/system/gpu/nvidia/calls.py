"""Calls into NVML, each with a timeout: on a lost GPU, any of them can block for ever."""

import os
import queue
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import pynvml

from iopath_bench.core.errors import InputError
from iopath_bench.process.children import child

T = TypeVar("T")

TIMEOUT_VARIABLE = "IOPATH_NVML_TIMEOUT_S"
DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia")
_DEFAULT_TIMEOUT_S = 20  # without persistence mode, starting eight GPUs takes many seconds
_CANARY = """
import contextlib, os, pynvml
with contextlib.suppress(Exception):
    pynvml.nvmlInit()
    for index in range(pynvml.nvmlDeviceGetCount()):
        os.write(1, b".")
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index))
os.close(1)
os.read(0, 1)
"""


def timeout_s() -> float:
    given = os.environ.get(TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT_S
    with suppress(ValueError):
        if (seconds := float(given)) > 0:
            return min(seconds, threading.TIMEOUT_MAX)
    raise InputError(f'{TIMEOUT_VARIABLE} needs a number of seconds above 0, not "{given}".')


class _NvmlThread:
    """Makes the calls, so that whoever asks can stop waiting. It serves again once one returns."""

    def __init__(self) -> None:
        self._queue = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]()
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self.overdue: tuple[Future[Any], float] | None = None
        """The last call that timed out, and since when the driver had been silent."""

    def call(self, query: Callable[[], T], wait_s: float | None = None) -> T:
        if threading.current_thread() is self._thread:
            return query()
        silent_since_s = now_s = time.monotonic()
        if (overdue := self.overdue) and not overdue[0].done():
            silent_since_s = overdue[1]  # one hang costs one timeout, however many calls follow
        if (left_s := silent_since_s + (wait_s or timeout_s()) - now_s) > 0:
            self._start()
            answer = Future[T]()
            self._queue.put((query, answer))
            with suppress(TimeoutError):
                return answer.result(left_s)
            self.overdue = answer, silent_since_s
        raise pynvml.NVMLError(pynvml.NVML_ERROR_TIMEOUT)

    def give_up(self) -> None:
        self.overdue = Future(), float("-inf")

    def _start(self) -> None:
        with self._starting:
            if self._thread is None or not self._thread.is_alive():  # a fork leaves it behind
                self._thread = threading.Thread(target=self._serve, name="nvml", daemon=True)
                self._thread.start()

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            query, answer = self._queue.get()
            try:
                answer.set_result(query())
            except Exception as error:
                answer.set_exception(error)


_THREAD = _NvmlThread()


def call(query: Callable[[], T]) -> T:
    """It raises `NVMLError`, also for a timeout."""
    return _THREAD.call(query)


def ask(
    query: Callable[[], T], errors: set[int] | None = None, *, wait_s: float | None = None
) -> T | None:
    """`errors` gains NVML's code for a failure. Calls made inside `query` share its timeout."""
    try:
        return _THREAD.call(query, wait_s)
    except pynvml.NVMLError as error:
        if errors is not None:
            errors.add(error.value)
    except (AttributeError, UnicodeDecodeError):  # an old binding; WSL's names
        pass
    return None


def has_timed_out() -> bool:
    return _THREAD.overdue is not None


@contextmanager
def after_a_canary() -> Iterator[None]:
    """Has a child open the GPUs first, and makes every call time out at once if that hangs.

    A thread that is stuck in the kernel would keep this process from ever exiting; a child does
    not. It holds the GPUs open meanwhile, so that they are not initialised twice.
    """
    if not any(map(os.path.exists, DRIVER_FILES)):
        yield
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with child([sys.executable, "-P", "-c", _CANARY], folder="/", dying_s=0.5, **pipes) as canary:
        assert canary.stdout is not None
        poller = select.poll()
        poller.register(canary.stdout, select.POLLIN)
        while is_answering := poller.poll(min(timeout_s() * 1000, 2**31 - 1)):
            if not os.read(canary.stdout.fileno(), 64):
                break
        if not is_answering:
            _THREAD.give_up()
        yield
