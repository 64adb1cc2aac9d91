"""Two runs set side by side, and many nodes set against their peers."""

from typing import Literal

from msgspec import field

from iopath_bench.core.findings import Status
from iopath_bench.core.metrics import less_is_better
from iopath_bench.core.structs import Frozen, Interval

Change = Literal["regression", "improvement", "unchanged", "within-noise", "inconclusive", "unlike"]
TraitKind = Literal["hardware", "software", "setting"]


class Side(Frozen, frozen=True, kw_only=True):
    source: str
    host: str | None
    started_at: str
    """Of its latest run."""
    run_count: int


class Ratio(Frozen, frozen=True, kw_only=True):
    metric: str
    subject: str
    old: float
    new: float
    ratio: float
    """New over old. More is better, but for a time or a size."""
    interval: Interval
    change: Change

    @property
    def is_worse(self) -> bool:
        return self.ratio > 1 if less_is_better(self.metric) else self.ratio < 1


class Difference(Frozen, frozen=True, kw_only=True):
    kind: TraitKind
    name: str
    old: str
    new: str


class Comparison(Frozen, frozen=True, kw_only=True):
    old: Side
    new: Side
    change: Change
    ratios: tuple[Ratio, ...]
    differences: tuple[Difference, ...]
    explaining_stage: str | None = None
    """`step`, or one of the feed's stages."""


class Reason(Frozen, frozen=True):
    """One way in which a node stands out."""

    status: Status
    name: str
    text: str
    shortfall_fraction: float | None = None
    """Against the peers' median."""


class Outlier(Frozen, frozen=True, kw_only=True):
    node: str
    source: str
    group: int
    """Its place in `groups`, from 1."""
    status: Status
    reasons: tuple[Reason, ...] = field(name="oddities")


class Norm(Frozen, frozen=True, kw_only=True):
    metric: str
    subject: str
    node_count: int
    median: float
    lowest: float
    highest: float


class Group(Frozen, frozen=True, kw_only=True):
    command: str
    hardware: dict[str, str]
    nodes: tuple[str, ...]
    norms: tuple[Norm, ...]


class Fleet(Frozen, frozen=True, kw_only=True):
    groups: tuple[Group, ...]
    outliers: tuple[Outlier, ...]
    """Worst first."""
    damaged: tuple[str, ...]
    superseded_count: int
    """Records left out for a later one of the same host and command."""
    missing: tuple[str, ...] = ()
    """The expected hosts that have no record."""
