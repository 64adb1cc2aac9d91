"""What a figure is. Each topic's metrics.py names its own."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from iopath_bench.core.structs import Interval

Noise = Literal["none", "copy", "step", "loading", "cpu_operator", "storage", "shared_storage"]
Conditions = tuple[tuple[str, str], ...]


class Figure(NamedTuple):
    metric: str
    value: float
    subject: str = ""
    address: str = ""
    noise: Noise | None = None
    """Which noise floor applies to it. `None` for one that is not compared."""
    margin_fraction: float = 0
    """How uncertain its own run showed it to be."""
    conditions: Conditions = ()
    """The settings that must be the same for two of it to be alike."""
    cpu_reference_s: float | None = None
    """The CPU speed reference, for a figure that the cores' speed sets."""
    chosen: frozenset[str] = frozenset()
    """The conditions that nobody asked for. Figures that differ in one are still compared."""
    place: str = ""
    """The mount point that it was read from."""
    resolution: float = 0
    """A difference up to this, in its own unit, is ignored."""
    is_tail: bool = False
    """It rests on a few extreme events, and so varies far more than a rate."""
    is_optional: bool = False
    """A sound repeat may lack it."""
    is_cached: bool = False
    """A cache gave it, in place of the storage that it is meant to show."""
    is_incidental: bool = False
    """It did not limit its run, so only a fall well beyond noise counts."""

    @property
    def asked(self) -> Conditions:
        return tuple((n, "auto" if n in self.chosen else text) for n, text in self.conditions)

    def as_tail(self, resolution: float) -> "Figure":
        return self._replace(is_tail=True, is_optional=True, resolution=resolution)


class Metric(NamedTuple):
    title: str
    """`{}` stands for the figure's subject."""
    say: Callable[[float], str]
    meaning: str
    label: str = ""
    """What its subject is."""


def margin_of(interval: Interval | None) -> float:
    """Half its width, as a share of its middle."""
    if interval is None or interval.high <= 0:
        return 0
    return (interval.high - interval.low) / (interval.high + max(0, interval.low))


def less_is_better(metric: str) -> bool:
    """Times and sizes."""
    return metric.endswith(("_s", "_bytes")) and not metric.endswith("_per_s")
