"""New over old for each figure, with how far noise alone could have moved it."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, geometric_mean, variance

from iopath_bench.compare.judge import noise
from iopath_bench.compare.judge.noise import Shift
from iopath_bench.compare.judge.pairs import Pair
from iopath_bench.compare.record import Ratio
from iopath_bench.compare.settings import CompareSettings
from iopath_bench.core.metrics import Figure
from iopath_bench.core.statistics import critical_t
from iopath_bench.core.structs import Interval

_MIN_RUNS_FOR_A_SPREAD = 3
_MIN_RUNS_FOR_BOTH_SIDES = 5  # whose spread stands for that of the other side too
_FALSE_ALARM_FRACTION = 0.05  # over all the figures together
_MAX_WIDTH = 10


def ratios_of(pairs: list[Pair], same_cores: bool, settings: CompareSettings) -> Iterator[Ratio]:
    """`same_cores` says that both sides' cores should be as fast."""
    shifts = [
        _shift(one, _FALSE_ALARM_FRACTION / len(pairs), same_cores, settings) for one in pairs
    ]
    for pair, shift, change in zip(pairs, shifts, noise.changes_of(shifts, settings), strict=True):
        ratio, factor = shift.new / shift.old if shift.old else 1, math.exp(shift.width)
        is_unlike = pair.unlike or (pair.is_now_cached and change != "regression")
        yield Ratio(
            metric=pair.metric,
            subject=pair.subject,
            old=shift.old,
            new=shift.new,
            ratio=ratio,
            interval=Interval(ratio / factor, ratio * factor),
            change="unlike" if is_unlike else change,
        )


def _shift(pair: Pair, chance: float, same_cores: bool, settings: CompareSettings) -> Shift:
    before, after = _distinct(pair)
    old, new = _mean(before), _mean(after)
    # What limits the slower side says how much it varies.
    slower = after if Shift(after[0], old, new).fall > 0 else before
    figure = max(slower, key=lambda one: noise.noise_floor(one, settings))
    spread = max(max(scores) - min(scores) for scores in map(_scores, (before, after)))
    own = (math.log1p(max(abs(one.margin_fraction) for one in side)) for side in (before, after))
    width = math.hypot(max(noise.noise_floor(figure, settings), spread), *own)
    if not figure.is_tail:
        width = min(width, _width_of_repeats(_scores(before), _scores(after), chance, settings))
    # A neighbour on a shared host slows the cores, and shows in no counter.
    references_s = [
        [f.cpu_reference_s for f in side if f.cpu_reference_s] for side in (before, after)
    ]
    if same_cores and all(references_s):
        width += abs(math.log(fmean(references_s[0]) / fmean(references_s[1])))
    parts = (Shift(figure, was, now) for was, now in [[old, new], *_parts(pair)])
    is_suspect = any(noise.is_too_far(part, settings) for part in parts)
    is_lone = len(pair.old) == len(pair.new) == 1 and not (pair.unlike or pair.is_now_cached)
    host = pair.new[0].host if is_lone else None
    return Shift(figure, old, new, min(width, _MAX_WIDTH), is_suspect, host)


def _distinct(pair: Pair) -> tuple[list[Figure], list[Figure]]:
    """A measurement counts once, though two records hold it, as after `--resume`, or both sides."""
    before, after = (
        {one.figure.value: one.figure for one in side} for side in (pair.old, pair.new)
    )
    if after.keys() > before.keys():
        after = {value: one for value, one in after.items() if value not in before}
    elif before.keys() > after.keys():
        before = {value: one for value, one in before.items() if value not in after}
    return list(before.values()), list(after.values())


def _parts(pair: Pair) -> Iterator[list[float]]:
    """A mean hides one bad run or host, so the worst runs and each host are set side by side."""
    sides = pair.old, pair.new
    values = ([one.figure.value for one in side] for side in sides)
    yield [min(side, key=lambda value: noise.score(pair.metric, value)) for side in values]
    for host in {one.host for one in pair.old} & {one.host for one in pair.new}:
        yield [_mean([one.figure for one in side if one.host == host]) for side in sides]


def _width_of_repeats(
    before: list[float], after: list[float], chance: float, settings: CompareSettings
) -> float:
    few, many = sorted((before, after), key=len)
    if len(few) >= _MIN_RUNS_FOR_A_SPREAD:
        from scipy.stats import ttest_ind  # a second to import, which single runs are spared

        low, high = ttest_ind(before, after, equal_var=False).confidence_interval(1 - chance)
        return float(high - low) / 2
    if len(many) < _MIN_RUNS_FOR_BOTH_SIDES:
        return math.inf
    error = math.sqrt(variance(many) * (1 / len(few) + 1 / len(many)))
    # A lone run may have met what none of the repeats did, so it keeps a steady drive's floor.
    floor = noise.width_of(settings.noise.storage)
    return math.hypot(critical_t(chance, len(many) - 1) * error, floor)


def _mean(figures: Sequence[Figure]) -> float:
    values = [one.value for one in figures]
    return geometric_mean(values) if all(values) else fmean(values)


def _scores(figures: Sequence[Figure]) -> list[float]:
    return [noise.score(one.metric, one.value) for one in figures]
