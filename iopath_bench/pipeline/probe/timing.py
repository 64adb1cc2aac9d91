"""Times the calls that the training thread makes to any loader, loop by loop."""

from __future__ import annotations

import functools
import time
import weakref
from typing import TYPE_CHECKING, Any

from .batches import SampleCounter
from .stacks import calling_line
from .wrapping import observe, quietly

if TYPE_CHECKING:
    from collections.abc import Callable

    from .reporter import Reporter


class Loop:
    """One pass over a loader."""

    def __init__(self, loader: int, count: Callable[[Any], int | None] | None = None) -> None:
        self.loader, self.count = loader, count
        self.number = time.monotonic_ns()  # unlike a counter, it does not start again after `exec`
        self.fetches = 0


# By an iterator's id. A `WeakKeyDictionary`'s Python callback would swallow a signal's error.
_LOOPS: dict[int, tuple[object, Loop]] = {}


def loop_over(loader: dict[str, Any], reporter: Reporter) -> Loop:
    """`loader` has the fields of the record's `JobLoader`."""
    return Loop(reporter.number_of(loader), SampleCounter(loader["batch_size"]))


def remember(iterator: object, loop: Loop) -> None:
    forget = functools.partial(_LOOPS.pop, id(iterator))
    _LOOPS[id(iterator)] = weakref.ref(iterator, forget), loop


def time_opening(
    owner: type, name: str, reporter: Reporter, describe: Callable[..., dict[str, Any] | None]
) -> None:
    """That method returns an iterator, or sets up the one that it is called on.

    `describe` gets its arguments, and gives the loader's fields if the call is to be timed.
    """

    def prepare(subject: Any, *arguments: Any) -> Timer | None:
        if (loader := describe(subject, *arguments)) is None:
            return None
        loop = loop_over(loader, reporter)

        def on_return(made: Any) -> None:
            remember(subject if made is None else made, loop)

        return Timer(reporter, "open", loop, on_return=on_return)

    observe(owner, name, prepare)


def loop_of(iterator: object) -> Loop | None:
    return _LOOPS.get(id(iterator), (None, None))[1]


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
