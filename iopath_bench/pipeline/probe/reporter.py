"""Notes what the training thread does, and sends that to iopath from a thread of its own.

Each line on the socket is a `measure.reports.Report`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import functools
import json
import os
import random
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from . import stacks
from .connection import Connection, connect
from .timing import Loop, Timer
from .wrapping import quietly

if TYPE_CHECKING:
    from collections.abc import Callable

_MEAN_PERIOD_S = 0.1
_MAX_WAITING_CALLS, _MAX_EARLY_MARKS = 50_000, 1000
_MAX_LOADERS = 64
_TIMEOUT_S, _TIMEOUT_AT_EXIT_S = 10, 0.5


class Reporter:
    def __init__(self, address: str) -> None:
        self._address = address
        self._is_on = True
        self._connection: Connection | None = None
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self.stop)

    def _reset(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._is_started = False
        self._main = threading.main_thread().ident
        self._sending = threading.Lock()
        self.calls: deque[tuple[Any, ...]] = deque(maxlen=_MAX_WAITING_CALLS)
        self.doing: Timer | None = None
        self._loaders: list[dict[str, Any]] = []
        self._loaders_sent = 0
        self._blind_spots: tuple[str, ...] = ()
        rank = os.environ.get("RANK", "")
        self.process: dict[str, Any] = {"rank": int(rank)} if rank.isdecimal() else {}
        """Its rank and its GPU, as they become known."""

    def is_listening(self) -> bool:
        """Whether a call made now is one that the training loop waits for."""
        if not self._is_on or self.doing:  # a loader inside another is part of that one's time
            return False
        is_main = threading.get_ident() == self._main
        if not is_main:
            self.note("other-thread")
        self.start()
        return is_main

    def note(self, blind_spot: str) -> None:
        if blind_spot not in self._blind_spots:
            self._blind_spots += (blind_spot,)

    def mark(self, kind: str) -> None:
        """An event of no length."""
        has_room = self._is_started or len(self.calls) < _MAX_EARLY_MARKS
        if self._is_on and has_room and not self.doing:
            now_ns = time.monotonic_ns()
            self.calls.append((kind, -1, now_ns, now_ns))

    def number_of(self, loader: dict[str, Any]) -> int:
        """By its description, since some jobs make a new loader for each epoch."""
        if loader in self._loaders:
            return self._loaders.index(loader)
        if len(self._loaders) < _MAX_LOADERS:
            self._loaders.append(loader)
        return len(self._loaders) - 1

    def begin(
        self, kind: str, loader: int, count: Callable[[Any], int | None] | None
    ) -> Callable[[Any, BaseException | None], None]:
        """For a loop of iopath's own. Returns what is to get the call's result or error."""
        self.start()
        timer = Timer(self, kind, Loop(loader, count))
        timer.start()
        return timer.end

    def prepare_save(self, *_arguments: object) -> Timer | None:
        is_training = self._is_started and threading.get_ident() == self._main
        return Timer(self, "save", Loop(-1)) if is_training and self.is_listening() else None

    def start(self) -> None:
        """Also connects again, after the job has closed the probe's socket."""
        if self._is_on and self._connection is None:
            self._loaders_sent = 0
            self._connection = connect(self._address)
            self._is_on = self._connection is not None
        if self._is_on and not self._is_started:
            self._start_thread()

    def _start_thread(self) -> None:
        # It inherits this mask, so the job's signals go to the threads they always did. A pending
        # handler can raise out of any of these calls, and out of `signal`'s wrappers before them.
        before = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
            _thread.start_new_thread(self._keep_reporting, ())  # which `threading` does not list
            self._is_started = True
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, before)

    def stop(self) -> None:
        if self._is_on and self._is_started:
            self._drop_lost_connection()
            quietly(self.start)
            self._report(_TIMEOUT_AT_EXIT_S, is_last=True)

    def _keep_reporting(self) -> None:
        jitter = random.Random()  # a fixed period could keep landing on one part of the step
        while self._is_on:
            self._report(_TIMEOUT_S, is_last=False)
            time.sleep(jitter.uniform(0.5, 1.5) * _MEAN_PERIOD_S)

    def _drop_lost_connection(self) -> None:
        connection = self._connection
        if connection and not connection.is_intact():
            self._connection = None

    def _report(self, timeout_s: float, *, is_last: bool) -> None:
        if not self._sending.acquire(timeout=timeout_s):
            return
        self._drop_lost_connection()
        connection = self._connection
        try:
            if connection:
                connection.send(f"{json.dumps(self._next_report())}\n".encode(), timeout_s)
        except Exception:  # most often, the watching has ended
            is_last = is_last or bool(connection and connection.is_intact())
        finally:
            if is_last:
                self._is_on = False
                if connection:
                    connection.close()
            self._sending.release()

    def _next_report(self) -> dict[str, Any]:
        calls_python = any(loader.get("calls_python") for loader in self._loaders)
        sampled = stacks.sample(None if self.doing else self._main, has_python_maps=calls_python)
        if len(self.calls) == _MAX_WAITING_CALLS:
            self.note("dropped")
        calls = [self.calls.popleft() for _ in range(len(self.calls))]
        doing = self.doing
        loaders = self._loaders[:]  # last, as the calls refer to them
        are_new, self._loaders_sent = len(loaders) != self._loaders_sent, len(loaders)
        return {
            "time_ns": time.monotonic_ns(),
            "loaders": loaders if are_new else (),
            "calls": calls,
            "doing": doing and (doing.kind, doing.loop.loader, doing.start_ns),
            "doing_loop": doing.loop.number if doing else 0,
            "blind_spots": self._blind_spots,
            **sampled,
            **self.process,
        }


@functools.lru_cache(maxsize=None)
def reporter_for(address: str) -> Reporter:
    return Reporter(address)
