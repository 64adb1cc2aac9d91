"""Calls into a GPU's driver, each with a timeout: on a lost GPU, any of them can block for ever."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE
from typing import Any, TypeVar

from iopath_bench.core.errors import InputError
from iopath_bench.process.children import child, lines_from

T = TypeVar("T")

TIMEOUT_VARIABLE = "IOPATH_NVML_TIMEOUT_S"
_DEFAULT_TIMEOUT_S = 20  # without persistence mode, starting eight GPUs takes many seconds


def timeout_s() -> float:
    given = os.environ.get(TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT_S
    with suppress(ValueError):
        if (seconds := float(given)) > 0:
            return min(seconds, threading.TIMEOUT_MAX)
    raise InputError(f'{TIMEOUT_VARIABLE} needs a number of seconds above 0, not "{given}".')


class _DriverThread:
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
        raise TimeoutError

    def give_up(self) -> None:
        self.overdue = Future(), float("-inf")

    def _start(self) -> None:
        with self._starting:
            if self._thread is None or not self._thread.is_alive():  # a fork leaves it behind
                self._thread = threading.Thread(target=self._serve, name="gpu-driver", daemon=True)
                self._thread.start()

    def _serve(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            query, answer = self._queue.get()
            try:
                answer.set_result(query())
            except Exception as error:
                answer.set_exception(error)


_THREAD = _DriverThread()


def call(query: Callable[[], T], wait_s: float | None = None) -> T:
    """It raises `TimeoutError`, or what `query` does. Calls inside `query` share its timeout."""
    return _THREAD.call(query, wait_s)


def has_timed_out() -> bool:
    return _THREAD.overdue is not None


@contextmanager
def after_a_canary(program: str) -> Iterator[None]:
    """Has a child open the GPUs first, and makes every call time out at once if that hangs.

    A thread that is stuck in the kernel would keep this process from ever exiting; a child does
    not. Its Python `program` prints a line for each GPU, and then "done". It then waits on its
    input with the GPUs still open, so that they are not initialised twice.
    """
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
    with child([sys.executable, "-P", "-c", program], folder="/", dying_s=0.5, **pipes) as canary:
        assert canary.stdout is not None
        heard_at_s = time.monotonic()

        def deadline() -> float:
            return heard_at_s + timeout_s()

        try:
            for line in lines_from(canary.stdout.fileno(), canary, deadline):
                heard_at_s = time.monotonic()
                if line == b"done":
                    break
        except TimeoutError:
            _THREAD.give_up()
        yield
