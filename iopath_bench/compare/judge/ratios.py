"""New over old for each figure, with how far noise alone could have moved it."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, variance

from iopath_bench.compare.judge.noise import (
    is_slight,
    max_passing_fall,
    mean_value,
    noise_floor,
    score,
    width_of,
)
from iopath_bench.compare.judge.pairs import Pair, Reading
from iopath_bench.compare.record import Change, Ratio
from iopath_bench.compare.settings import CompareSettings
from iopath_bench.core.metrics import Figure
from iopath_bench.core.statistics import critical_t
from iopath_bench.core.structs import Interval

_MIN_RUNS_FOR_A_SPREAD = 3
_MIN_RUNS_FOR_BOTH_SIDES = 5  # whose spread stands for that of the other side too
_FALSE_ALARM_FRACTION = 0.05  # over all the figures together
_MAX_WIDTH = 10


def ratio_of(pair: Pair, pair_count: int, same_cores: bool, settings: CompareSettings) -> Ratio:
    """`same_cores` says that both sides' cores should be as fast."""
    before, after = _distinct(pair.old, pair.new)
    old, new = mean_value(before), mean_value(after)
    fall = score(pair.metric, old) - score(pair.metric, new)
    # What limits the slower side says how much it varies.
    noisiest = max(after if fall > 0 else before, key=lambda one: noise_floor(one, settings))
    width = _assumed(before, after, noise_floor(noisiest, settings))
    if not noisiest.is_tail:
        width = min(width, _shown(before, after, _FALSE_ALARM_FRACTION / pair_count, settings))
    width = min(width + (_drift_of_cores(before, after) if same_cores else 0), _MAX_WIDTH)
    is_small = is_slight(noisiest, old, new, settings)
    change: Change
    if pair.unlike:
        change = "unlike"
    elif fall > width and not is_small:
        change = "regression"
    elif pair.is_now_cached:
        change = "unlike"
    elif any(_is_too_far(noisiest, *values, settings) for values in [(old, new), *_parts(pair)]):
        change = "inconclusive"
    elif -fall > width and not is_small:
        change = "improvement"
    else:
        is_near = abs(new - old) <= settings.least_change_fraction * old
        change = "unchanged" if is_near else "within-noise"
    ratio = new / old if old else 1
    return Ratio(
        metric=pair.metric,
        subject=pair.subject,
        old=old,
        new=new,
        ratio=ratio,
        interval=Interval(ratio / math.exp(width), ratio * math.exp(width)),
        change=change,
    )


def _distinct(old: list[Reading], new: list[Reading]) -> tuple[list[Figure], list[Figure]]:
    """A measurement counts once, though two records hold it, as after `--resume`, or both sides."""
    before, after = ({one.figure.value: one.figure for one in side} for side in (old, new))
    if after.keys() > before.keys():
        after = {value: one for value, one in after.items() if value not in before}
    elif before.keys() > after.keys():
        before = {value: one for value, one in before.items() if value not in after}
    return list(before.values()), list(after.values())


def _parts(pair: Pair) -> Iterator[tuple[float, float]]:
    """A mean hides one bad run or host, so the worst runs and each host are set side by side."""
    sides = pair.old, pair.new
    old, new = (min(side, key=lambda one: _score(one.figure)).figure.value for side in sides)
    yield old, new
    for host in {one.host for one in pair.old} & {one.host for one in pair.new}:
        old, new = (mean_value([one.figure for one in side if one.host == host]) for side in sides)
        yield old, new


def _is_too_far(figure: Figure, old: float, new: float, settings: CompareSettings) -> bool:
    fall = score(figure.metric, old) - score(figure.metric, new)
    return fall > max_passing_fall(figure, settings) and not is_slight(figure, old, new, settings)


def _score(figure: Figure) -> float:
    return score(figure.metric, figure.value)


def _shown(
    before: list[Figure], after: list[Figure], chance: float, settings: CompareSettings
) -> float:
    """The width that repeats show, if there are enough."""
    few, many = sorted((before, after), key=len)
    if len(few) >= _MIN_RUNS_FOR_A_SPREAD:
        return _between_runs(before, after, chance)
    if len(many) < _MIN_RUNS_FOR_BOTH_SIDES:
        return math.inf
    error = math.sqrt(variance(map(_score, many)) * (1 / len(few) + 1 / len(many)))
    # A lone run may have met what none of the repeats did, so it keeps a steady drive's floor.
    return math.hypot(critical_t(chance, len(many) - 1) * error, width_of(settings.noise.storage))


def _between_runs(before: Sequence[Figure], after: Sequence[Figure], chance: float) -> float:
    """Welch's interval, for the logarithms."""
    sides = [(variance(map(_score, side)) / len(side), len(side) - 1) for side in (before, after)]
    total = sum(error for error, _ in sides)
    if total < 1e-18:
        return 0
    degrees = total**2 / sum(error**2 / freedom for error, freedom in sides)
    return critical_t(chance, max(1, int(degrees))) * math.sqrt(total)


def _assumed(before: Sequence[Figure], after: Sequence[Figure], floor: float) -> float:
    spread = max(max(map(_score, side)) - min(map(_score, side)) for side in (before, after))
    own = (max(abs(one.margin_fraction) for one in side) for side in (before, after))
    return math.hypot(max(floor, spread), *map(math.log1p, own))


def _drift_of_cores(before: Sequence[Figure], after: Sequence[Figure]) -> float:
    """A neighbour on a shared host slows the cores, and shows in no counter."""
    sides = [[one.yardstick_s for one in side if one.yardstick_s] for side in (before, after)]
    return abs(math.log(fmean(sides[0]) / fmean(sides[1]))) if all(sides) else 0
