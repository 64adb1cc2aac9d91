"""A timeline that covers the whole run, however long, in a bounded size."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from iopath_bench.system.record.timeline import (
    DiskSample,
    GpuSample,
    HostSample,
    NodeSample,
    ProgressSample,
    Span,
    Timeline,
)

T = TypeVar("T")
Sample = HostSample | GpuSample | NodeSample | DiskSample | ProgressSample

_MAX_POINTS = 1024
_MAX_DISKS, _MAX_PROCESSES = 12, 16
_SPANS_AT_EACH_END, _LONGEST_SPANS = 10_000, 2_000
_GAUGES = (
    *("utilization_fraction", "sm_activity_fraction", "power_w", "sm_clock_hz"),
    *("received_bytes_per_s", "sent_bytes_per_s"),
)


def _later(_earlier: T, later: T, _weight: int) -> T:
    """Running totals lose nothing but detail when one is dropped."""
    return later


class Thinned(Generic[T]):
    """Evenly spaced points. Whenever it is full, each two become one."""

    def __init__(self, most: int, merge: Callable[[T, T, int], T] = _later) -> None:
        """`merge` is also told how many times as long the earlier point is."""
        self._most, self._merge = most, merge
        self._first: list[T] = []  # never merged, so that totals keep their starting point
        self._points: list[T] = []
        self._stride = self._in_last = 1

    def add(self, point: T) -> None:
        if not self._first:
            self._first = [point]
        elif self._in_last < self._stride:
            self._points[-1] = self._merge(self._points[-1], point, self._in_last)
            self._in_last += 1
        else:
            if len(self._points) == self._most:
                pairs = zip(self._points[::2], self._points[1::2], strict=True)
                self._points = [self._merge(earlier, later, 1) for earlier, later in pairs]
                self._stride *= 2
            self._points.append(point)
            self._in_last = 1

    def points(self) -> list[T]:
        return self._first + self._points


def _averaged(earlier: GpuSample, later: GpuSample, weight: int) -> GpuSample:
    def mean(name: str) -> float | None:
        one: float | None = getattr(earlier, name)
        other: float | None = getattr(later, name)
        if one is None or other is None:
            return other if one is None else one
        return (weight * one + other) / (weight + 1)

    return replace(later, **{name: mean(name) for name in _GAUGES})


class History:
    def __init__(self) -> None:
        self._series: dict[type, dict[Hashable, Thinned[Any]]] = defaultdict(dict)
        self._first_spans: list[Span] = []
        self._last_spans: deque[Span] = deque()
        self._longest_spans: list[tuple[float, float, int, Span]] = []

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            series, key = self._series[type(sample)], _key(sample)
            if key not in series:
                merge = _averaged if isinstance(sample, GpuSample) else _later
                series[key] = Thinned[Any](_MAX_POINTS, merge)
            series[key].add(sample)
        progress = self._series[ProgressSample]
        while len(progress) > _MAX_PROCESSES:
            del progress[next(iter(progress))]

    def add_span(self, span: Span) -> None:
        if len(self._first_spans) < _SPANS_AT_EACH_END:
            self._first_spans.append(span)
            return
        self._last_spans.append(span)
        if len(self._last_spans) > _SPANS_AT_EACH_END:
            old = self._last_spans.popleft()
            entry = (old.end_s - old.start_s, old.start_s, old.pid, old)
            if len(self._longest_spans) < _LONGEST_SPANS:
                heapq.heappush(self._longest_spans, entry)
            elif entry[0] > self._longest_spans[0][0]:
                heapq.heapreplace(self._longest_spans, entry)

    def timeline(self) -> Timeline:
        def merged(kind: type) -> list[Any]:
            return _in_order(one.points() for one in self._series[kind].values())

        disks = [one.points() for one in self._series[DiskSample].values()]
        spans = [*self._first_spans, *(entry[-1] for entry in self._longest_spans)]
        return Timeline(
            host=merged(HostSample),
            gpu=merged(GpuSample),
            node=merged(NodeSample),
            disks=_in_order(heapq.nlargest(_MAX_DISKS, disks, key=_bytes_moved)),
            progress=merged(ProgressSample),
            spans=sorted([*spans, *self._last_spans], key=lambda span: span.start_s),
        )


def _key(sample: Sample) -> Hashable:
    match sample:
        case GpuSample(address=key) | DiskSample(name=key) | ProgressSample(pid=key):
            return key
    return None


def _in_order(series: Iterable[list[Any]]) -> list[Any]:
    return list(heapq.merge(*series, key=lambda sample: sample.time_s))


def _bytes_moved(points: list[DiskSample]) -> int:
    first, last = points[0], points[-1]
    return last.read_bytes + last.written_bytes - first.read_bytes - first.written_bytes
