"""A timeline that covers the whole run, however long, in a bounded size."""

import heapq
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from iopath_bench.system.record.timeline import (
    DiskSample,
    GpuSample,
    HostSample,
    NodeSample,
    ProgressSample,
    Sample,
    Span,
    Timeline,
)

T = TypeVar("T")

_MAX_DISKS, _MAX_PROCESSES = 12, 16
_SPANS_AT_EACH_END, _LONGEST_SPANS = 10_000, 2_000
_SERIES_KEYS = {GpuSample: "address", DiskSample: "name", ProgressSample: "pid"}


def _merged(earlier: T, later: T, weight: int) -> T:
    """Running totals lose only detail when one is dropped. A GPU's gauges must be averaged."""
    if not isinstance(later, GpuSample):
        return later
    means = {}
    for name in later.GAUGES:
        if (one := getattr(earlier, name)) is not None:
            other = getattr(later, name)
            means[name] = one if other is None else (weight * one + other) / (weight + 1)
    return replace(later, **means)


class Downsampled(Generic[T]):
    """Evenly spaced points. Whenever it is full, each two become one."""

    def __init__(self, max_points: int) -> None:
        self.points: list[T] = []
        """The first is never merged, so that totals keep their starting point."""
        self._max_points = max_points
        self._stride = self._in_last = 1

    def add(self, point: T) -> None:
        if self._in_last < self._stride:
            self.points[-1] = _merged(self.points[-1], point, self._in_last)
            self._in_last += 1
            return
        if len(self.points) > self._max_points:
            pairs = zip(self.points[1::2], self.points[2::2], strict=True)
            self.points[1:] = [_merged(earlier, later, 1) for earlier, later in pairs]
            self._stride *= 2
        self.points.append(point)
        self._in_last = 1


class History:
    def __init__(self, max_points: int) -> None:
        self._series: dict[type, dict[Hashable, Downsampled[Any]]] = defaultdict(
            lambda: defaultdict(lambda: Downsampled(max_points))
        )
        self._first_spans: list[Span] = []
        self._last_spans: deque[Span] = deque()
        self._longest_spans: list[tuple[float, float, int, Span]] = []  # a heap

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            key = getattr(sample, _SERIES_KEYS.get(type(sample), ""), None)
            self._series[type(sample)][key].add(sample)
        forget_oldest(self._series[ProgressSample], _MAX_PROCESSES)

    def add_span(self, span: Span) -> None:
        has_room = len(self._first_spans) < _SPANS_AT_EACH_END
        (self._first_spans if has_room else self._last_spans).append(span)
        if len(self._last_spans) > _SPANS_AT_EACH_END:
            old = self._last_spans.popleft()
            entry = (old.end_s - old.start_s, old.start_s, old.pid, old)
            if len(self._longest_spans) < _LONGEST_SPANS:
                heapq.heappush(self._longest_spans, entry)
            elif entry[0] > self._longest_spans[0][0]:
                heapq.heapreplace(self._longest_spans, entry)

    def timeline(self, drives: Collection[str] = ()) -> Timeline:
        """With those drives, and the busiest disks."""

        def in_order(kind: type) -> list[Any]:
            series = (one.points for one in self._series[kind].values())
            return list(heapq.merge(*series, key=lambda sample: sample.time_s))

        disks = self._series[DiskSample]
        busiest = heapq.nlargest(_MAX_DISKS, disks, key=lambda name: _moved(disks[name].points))
        kept = {*busiest, *drives}
        spans = [*self._first_spans, *(entry[-1] for entry in self._longest_spans)]
        return Timeline(
            host=in_order(HostSample),
            gpu=in_order(GpuSample),
            node=in_order(NodeSample),
            disks=[one for one in in_order(DiskSample) if one.name in kept],
            progress=in_order(ProgressSample),
            spans=sorted([*spans, *self._last_spans], key=lambda span: span.start_s),
        )


def _moved(disk: list[DiskSample]) -> float:
    grown = disk[-1].since(disk[0])
    return grown["read_bytes"] + grown["written_bytes"]


def forget_oldest(items: dict[Any, Any], max_count: int) -> None:
    while len(items) > max_count:
        del items[next(iter(items))]
