"""Sets one figure of each node against that of its peers."""

import math
from collections.abc import Iterator
from statistics import NormalDist, fmean, median, median_high
from typing import NamedTuple

from iopath_bench.compare.judge.fleet.tiers import close_majority_ends_at, tiers_of
from iopath_bench.compare.judge.noise import (
    is_slight,
    max_passing_fall,
    noise_floor,
    score,
    width_of,
)
from iopath_bench.compare.record import Norm, Oddity
from iopath_bench.core import units
from iopath_bench.core.findings import Status
from iopath_bench.core.metrics import Figure, in_words, less_is_better, title_of
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.statistics import critical_t

_DEVIATIONS_IN_A_MAD = 1.4826
_MAD_EFFICIENCY = 0.37  # it is as good as a standard deviation from this share of the values
_MAX_DEVIATIONS = 10  # or a handful of peers could never show an outlier
_PEERS_THAT_SHOW_THE_NOISE = 20


class _Bar(NamedTuple):
    """What each node is held to. Scores and falls are logarithms."""

    usual: float
    sure_fall: float
    """Beyond this, a fall is no noise."""
    doubtful_fall: float = 0
    """A fall that is too large to pass may still be the group's own noise, up to this."""
    slow_below: float = -math.inf
    fast_above: float = math.inf


class Series:
    """One figure, of two or more nodes that measured it alike."""

    def __init__(self, figures: list[Figure], chance: float, profile: Profile) -> None:
        """`chance` is that of a false alarm for each one of them."""
        self._fleet, self._compare = profile.fleet, profile.compare
        values = [one.value for one in figures]
        self.norm = Norm(
            metric=figures[0].metric,
            subject=figures[0].subject,
            node_count=len(values),
            median=median(values),
            lowest=min(values),
            highest=max(values),
        )
        scores = sorted((score(one.metric, one.value) for one in figures), reverse=True)
        limit = max(max_passing_fall(one, profile.compare) for one in figures)
        tiers = tiers_of(scores, chance * len(scores), limit)
        if len(scores) < profile.fleet.least_peers:
            floor = max(noise_floor(one, profile.compare) for one in figures)
            # The best may have been lucky, so a sure fall is counted from the middle.
            luck = scores[0] - median_high(scores)
            self._bar = _Bar(scores[0], floor + luck, slow_below=tiers[0][-1])
        else:
            self._bar = _bar_of(_standard_tier(tiers), chance, limit)
        self._apart_below = close_majority_ends_at(scores)
        self._fast_count = sum(one > self._bar.fast_above for one in scores)

    def outlying(self, figure: Figure) -> Iterator[Oddity]:
        usual = math.exp(-self._bar.usual if less_is_better(figure.metric) else self._bar.usual)
        if is_slight(figure, usual, figure.value, self._compare):
            return
        own = score(figure.metric, figure.value)
        fall, limit = self._bar.usual - own, max_passing_fall(figure, self._compare)
        where = f" ({figure.address})" if figure.address else ""
        name = title_of(figure.metric, figure.subject) + where
        if own > self._bar.fast_above and -fall > limit:
            text = f"{_against(figure, usual)} Either it is not like them, or they are all slow."
            yield Oddity(status="unknown" if self._fast_count > 1 else "warn", name=name, text=text)
        elif status := self._status(figure, own, limit):
            doubt = " Noise may explain that, but it is too much to pass." * (status == "unknown")
            text = _against(figure, usual) + doubt
            yield Oddity(status=status, name=name, text=text, shortfall_fraction=-math.expm1(-fall))

    def _status(self, figure: Figure, own: float, limit: float) -> Status | None:
        bar, floor = self._bar, noise_floor(figure, self._compare)
        fall, is_few = bar.usual - own, self.norm.node_count < _PEERS_THAT_SHOW_THE_NOISE
        if figure.is_tail:
            is_sure = fall > max(bar.sure_fall, floor)
        else:  # a few can agree by luck, which only the test for tiers allows for
            is_sure = own < bar.slow_below or fall > max(bar.sure_fall, floor * is_few)
        at_least = fall - math.log1p(abs(figure.margin_fraction))
        if is_sure and at_least >= min(limit, width_of(self._fleet.warn_shortfall_fraction)):
            is_failing = fall >= min(limit, width_of(self._fleet.fail_shortfall_fraction))
            return "fail" if is_failing else "warn"
        is_too_far = fall > limit and (is_sure or fall > bar.doubtful_fall)
        is_apart = own < self._apart_below and math.isfinite(limit)
        return "unknown" if is_too_far or is_apart else None


def _bar_of(tier: list[float], chance: float, limit: float) -> _Bar:
    """The spread comes from a median too, so that outliers cannot widen it."""
    usual, half = median(tier), max(1, len(tier) // 2)
    if fmean(tier[:half]) - fmean(tier[-half:]) > limit:  # no noise is so wide: half may be slow
        return _Bar(median(tier[:half]), math.inf, 0, tier[-1], tier[0])
    spread = _DEVIATIONS_IN_A_MAD * median(abs(one - usual) for one in tier)
    degrees = max(1, int(_MAD_EFFICIENCY * len(tier)))
    sure_fall = min(critical_t(2 * chance, degrees), _MAX_DEVIATIONS) * spread
    of_the_faster_half = math.sqrt(fmean((one - usual) ** 2 for one in tier[:half]))
    doubtful_fall = -NormalDist().inv_cdf(chance) * min(of_the_faster_half, limit / 2)
    return _Bar(usual, sure_fall, doubtful_fall, tier[-1], tier[0])


def _against(figure: Figure, usual: float) -> str:
    own, theirs = (in_words(figure.metric, value) for value in (figure.value, usual))
    side = "below" if figure.value < usual else "above"
    return f"{own}, {units.percent(abs(figure.value / usual - 1))} {side} its peers' {theirs}."


def _standard_tier(tiers: list[list[float]]) -> list[float]:
    """The fastest that has more than a lucky few in or above it."""
    total, count = sum(map(len, tiers)), 0
    for tier in tiers[:-1]:
        count += len(tier)
        if count >= max(min(3, total / 3), total / 10):
            return tier
    return tiers[-1]
