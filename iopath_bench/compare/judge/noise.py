"""How far a figure may fall between sound runs. Every width here is a natural logarithm."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from iopath_bench.compare.settings import CompareSettings
from iopath_bench.core.metrics import Figure, less_is_better

_ALMOST_ZERO = 1e-12
_FLOORS_IN_A_TAIL = 3
_MAX_FLOORS = 4


def score(metric: str, value: float) -> float:
    """More is better, and a difference is a ratio."""
    logarithm = math.log(max(value, _ALMOST_ZERO))
    return -logarithm if less_is_better(metric) else logarithm


def width_of(fall_fraction: float) -> float:
    return -math.log1p(-fall_fraction)


def mean_value(figures: Sequence[Figure]) -> float:
    values = [one.value for one in figures]
    return geometric_mean(values) if all(values) else sum(values) / len(values)


def noise_floor(figure: Figure, settings: CompareSettings) -> float:
    """A run's own interval leaves out all that changes between runs, so this stands for that."""
    floor = width_of(_floor_fraction(figure, settings))
    return width_of(settings.noise.tail) + _FLOORS_IN_A_TAIL * floor if figure.is_tail else floor


def max_passing_fall(figure: Figure, settings: CompareSettings) -> float:
    """However noisy the runs were, a larger fall is not "as good"."""
    if figure.is_tail or figure.is_incidental:
        return math.inf
    if figure.metric == "case_accuracy_fraction":
        return 0  # all that `is_slight` does not let through
    allowed = min(settings.max_noise_fraction, _MAX_FLOORS * _floor_fraction(figure, settings))
    return width_of(max(allowed, settings.least_change_fraction))


def is_slight(figure: Figure, old: float, new: float, settings: CompareSettings) -> bool:
    """Too small a change to matter, however certain."""
    if figure.metric == "case_accuracy_fraction":
        return round(abs(new - old), 9) <= settings.accuracy_drop_fraction
    return abs(new - old) <= max(figure.resolution, settings.least_change_fraction * old)


def _floor_fraction(figure: Figure, settings: CompareSettings) -> float:
    if figure.noise == "cpu_operator":  # timed for a moment, on cores whose speed may drift unseen
        return min(settings.max_noise_fraction, _MAX_FLOORS * settings.noise.loading)
    return float(getattr(settings.noise, figure.noise or "none", 0))
