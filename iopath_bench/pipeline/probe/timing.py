"""One timed call of the training thread's, and the loop that it belongs to."""

from __future__ import annotations

import functools
import time
import weakref
from typing import TYPE_CHECKING, Any

from .places import calling_line
from .wrapping import quietly

if TYPE_CHECKING:
    from collections.abc import Callable

    from .reporter import Reporter


class Loop:
    """One pass over a loader."""

    def __init__(self, loader: int, count: Callable[[Any], int | None] | None = None) -> None:
        self.loader, self.count = loader, count
        self.number = time.monotonic_ns()  # unlike a counter, it does not start again after `exec`
        self.fetches = 0


class LoopsByIterator:
    """Not a `WeakKeyDictionary`, whose Python callback would swallow a signal handler's error."""

    def __init__(self) -> None:
        self._loops: dict[int, tuple[object, Loop]] = {}

    def add(self, iterator: object, loop: Loop) -> None:
        forget = functools.partial(self._loops.pop, id(iterator))
        self._loops[id(iterator)] = weakref.ref(iterator, forget), loop

    def get(self, iterator: object) -> Loop | None:
        return self._loops.get(id(iterator), (None, None))[1]


class Timer:
    """Of an `open`, a `fetch` or a `save`. A fetch that fails becomes an `end`."""

    def __init__(
        self,
        reporter: Reporter,
        kind: str,
        loop: Loop,
        *,
        active_workers: int | None = None,
        on_return: Callable[[Any], object] | None = None,
    ) -> None:
        self.kind, self.loop = kind, loop
        self._reporter, self._active_workers, self._on_return = reporter, active_workers, on_return
        # The second, since a loop may take its first batch on another line.
        self._where = calling_line() if kind == "fetch" and loop.fetches == 1 else None
        self.start_ns = self._start_cpu_ns = 0

    def start(self) -> None:
        self._start_cpu_ns, self.start_ns = time.thread_time_ns(), time.monotonic_ns()
        self._reporter.doing = self

    def end(self, result: Any, error: BaseException | None) -> None:
        if self._reporter.doing is not self:
            return
        self._reporter.doing = None
        end_ns, cpu_ns = time.monotonic_ns(), time.thread_time_ns() - self._start_cpu_ns
        kind, loop, samples = self.kind, self.loop, None
        if kind == "fetch" and error is not None:
            kind = "end"
        elif kind == "fetch":
            loop.fetches += 1
            samples = loop.count and quietly(loop.count, result)
        times = self.start_ns, end_ns, cpu_ns
        self._reporter.calls.append(
            (kind, loop.loader, *times, samples, loop.number, self._active_workers, self._where)
        )
        if self._on_return and error is None:
            quietly(self._on_return, result)
