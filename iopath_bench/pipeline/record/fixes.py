"""What would feed a starved job better, and by how much."""

from collections.abc import Iterable, Sequence
from typing import Literal

from iopath_bench.core.structs import Frozen, Interval

Limit = Literal["consumer", "cpu", "workers", "storage", "gpu-decoder"]
_AS_GOOD_FRACTION = 0.97


class Change(Frozen, frozen=True, kw_only=True):
    """A fix that software can apply, as the settings that it would run with."""

    loader: str
    workers: int
    in_memory: bool = False
    keeps_workers: bool = False
    """From one epoch to the next."""


class Fix(Frozen, frozen=True, kw_only=True):
    id: str
    title: str
    predicted_samples_per_s: float
    predicted_range: Interval
    helps: bool
    """Whether it gains 10%, or wins back half of what is lost: as measured, else as predicted."""
    limited_next_by: Limit
    how: str
    """A flag, or what to ask for."""
    code: str | None = None
    side_effect: str | None = None
    change: Change | None = None
    measured_samples_per_s: float | None = None

    @property
    def samples_per_s(self) -> float:
        return self.measured_samples_per_s or self.predicted_samples_per_s


def first_of_the_fastest(fixes: Sequence[Fix]) -> Fix | None:
    enough = _AS_GOOD_FRACTION * max((fix.samples_per_s for fix in fixes), default=0)
    return next((fix for fix in fixes if fix.samples_per_s >= enough), None)


def best_fix(ranked: Iterable[Fix]) -> Fix | None:
    """They are ranked by their predictions, which a measurement overrules."""
    return first_of_the_fastest([fix for fix in ranked if fix.helps])


class Needs(Frozen, frozen=True, kw_only=True):
    """What it takes to feed one accelerator at its ceiling with this loader. An estimate."""

    cores: float | None
    storage_bytes_per_s: float
    files_per_s: float | None
