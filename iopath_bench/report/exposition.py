"""A page of Prometheus metrics, named by Prometheus's conventions and labelled with their run."""

import re
from collections.abc import Iterable

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from iopath_bench.core.record import Record
from iopath_bench.report.text import printable

_UNITS = {
    "per_s": "per_second",
    "iops": "requests_per_second",
    "s": "seconds",
    "fraction": "ratio",
    "c": "celsius",
    "w": "watts",
}
_UNIT = re.compile(rf"(?<=_)({'|'.join(_UNITS)})$")


class Exposition(Collector):
    def __init__(self, record: Record) -> None:
        # With the command in each series, the files of several can share one collector's folder.
        host = record.machine.hostname if record.machine else record.source or ""
        self._common = {"host": host, "command": record.command}
        self._families: dict[str, Metric] = {}
        self._series: set[tuple[str, ...]] = set()

    def gauge(self, name: str, meaning: str, value: float | None, /, **labels: str) -> None:
        self._add("gauge", name, meaning, value, labels)

    def counter(self, name: str, meaning: str, value: float | None, /, **labels: str) -> None:
        self._add("counter", name, meaning, value, labels)

    def _add(
        self, kind: str, name: str, meaning: str, value: float | None, labels: dict[str, str]
    ) -> None:
        """What was not measured has no series. A repeated one would spoil the whole page."""
        name = "iopath_" + _UNIT.sub(lambda unit: _UNITS[unit[0]], name)
        labels = {key: printable(text) for key, text in (self._common | labels).items()}
        if value is not None and (series := (name, *labels.values())) not in self._series:
            self._series.add(series)
            family = self._families.setdefault(name, Metric(name, meaning, kind))
            family.add_sample(name + "_total" * (kind == "counter"), labels, float(value))

    def collect(self) -> Iterable[Metric]:
        return self._families.values()

    def text(self) -> bytes:
        return generate_latest(self)
