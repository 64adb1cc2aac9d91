"""The one notion of a regression, for a run against its past and for a node against its peers.

A figure has regressed if it fell by more than noise explains, and by enough to matter. A fall that
noise may explain passes only up to a limit. Every fall and width here is a natural logarithm.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from iopath_bench.compare.record import Change
from iopath_bench.compare.settings import CompareSettings
from iopath_bench.core.metrics import Figure, less_is_better

_ALMOST_ZERO = 1e-12
_FLOORS_IN_A_TAIL = 3
_MAX_FLOORS = 4
_ACCURACY = "case_accuracy_fraction"
_BANDWIDTH, _IOPS = "storage_read_bytes_per_s", "storage_read_iops"


class Shift(NamedTuple):
    """How a figure moved from its baseline: earlier runs, or a node's peers."""

    figure: Figure
    old: float
    new: float
    width: float = math.inf
    """How far noise alone could have moved it."""
    is_suspect: bool = False
    """It, or one of the runs behind it, fell too far to pass, though noise may explain that."""
    lone_run_on: str | None = None
    """Its host, if it rests on one run, and no repeat or peer tells more of that run's noise."""

    @property
    def fall(self) -> float:
        return score(self.figure.metric, self.old) - score(self.figure.metric, self.new)


def changes_of(shifts: Sequence[Shift], settings: CompareSettings) -> list[Change]:
    changes = [_change(shift, settings) for shift in shifts]
    # Other users can halve a shared disk's bandwidth for a moment. A slower disk slows every job.
    disks = defaultdict[tuple[str, str], list[int]](list)
    for at, (figure, *_, host) in enumerate(shifts):
        is_a_read_rate = figure.metric in (_BANDWIDTH, _IOPS)
        if host is not None and is_a_read_rate and figure.noise == "shared_storage":
            disks[host, figure.place].append(at)
    for jobs in disks.values():
        dips = [at for at in jobs if changes[at] == "inconclusive"]
        is_lone = [shifts[at].figure.metric for at in dips] == [_BANDWIDTH]
        mean_fall = fmean(shifts[at].fall for at in jobs)
        if is_lone and mean_fall <= max_passing_fall(shifts[dips[0]].figure, settings):
            changes[dips[0]] = "within-noise"
    return changes


def _change(shift: Shift, settings: CompareSettings) -> Change:
    is_sure = abs(shift.fall) > shift.width and not is_slight(shift, settings)
    if is_sure and shift.fall > 0:
        return "regression"
    if shift.is_suspect or is_sure:
        return "inconclusive" if shift.is_suspect else "improvement"
    is_near = abs(shift.new - shift.old) <= settings.min_change_fraction * shift.old
    return "unchanged" if is_near else "within-noise"


def is_slight(shift: Shift, settings: CompareSettings) -> bool:
    """Too small a change to matter, however certain."""
    change = abs(shift.new - shift.old)
    if shift.figure.metric == _ACCURACY:
        return round(change, 9) <= settings.accuracy_drop_fraction
    return change <= max(shift.figure.resolution, settings.min_change_fraction * shift.old)


def is_too_far(shift: Shift, settings: CompareSettings) -> bool:
    return shift.fall > max_passing_fall(shift.figure, settings) and not is_slight(shift, settings)


def max_passing_fall(figure: Figure, settings: CompareSettings) -> float:
    """However noisy the runs were, a larger fall is not "as good"."""
    if figure.is_tail or figure.is_incidental:
        return math.inf
    if figure.metric == _ACCURACY:
        return 0  # all that `is_slight` does not let through
    allowed = min(settings.max_noise_fraction, _MAX_FLOORS * _floor_fraction(figure, settings))
    return width_of(max(allowed, settings.min_change_fraction))


def noise_floor(figure: Figure, settings: CompareSettings) -> float:
    """A run's own interval leaves out all that changes between runs, so this stands for that."""
    floor = width_of(_floor_fraction(figure, settings))
    return width_of(settings.noise.tail) + _FLOORS_IN_A_TAIL * floor if figure.is_tail else floor


def _floor_fraction(figure: Figure, settings: CompareSettings) -> float:
    if figure.noise == "cpu_operator":  # timed for a moment, on cores whose speed may drift unseen
        return min(settings.max_noise_fraction, _MAX_FLOORS * settings.noise.loading)
    return float(getattr(settings.noise, figure.noise or "none", 0))


def score(metric: str, value: float) -> float:
    """More is better, and a difference is a ratio."""
    logarithm = math.log(max(value, _ALMOST_ZERO))
    return -logarithm if less_is_better(metric) else logarithm


def width_of(fall_fraction: float) -> float:
    return -math.log1p(-fall_fraction)
