"""What is usual for one figure in a group of nodes, and how far its noise reaches."""

import math
from itertools import pairwise
from statistics import median, median_high
from typing import NamedTuple

import numpy as np
from scipy import special

from iopath_bench.compare.judge import noise
from iopath_bench.core.metrics import Figure, less_is_better
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.statistics import critical_t

_MAD_EFFICIENCY = 0.37  # it is as good as a standard deviation from this share of the values
_MAX_DEVIATIONS = 10  # or a handful of peers could never show an outlier
_PEERS_THAT_SHOW_THE_NOISE = 20
_MAX_TIERS = 4
_NODES_FOR_EACH_TIER = 4
_MIN_DEVIATIONS_APART = 6  # other users of a disk make humps that lie closer than this
_MIN_THAT_AGREE = 3
_DEVIATIONS_IN_A_PLAIN_GAP = 12
_MIN_PLAIN_GAP = math.log(1.5)  # a healthy run on a virtual disk can fall nearly this far


class Baseline(NamedTuple):
    """What each node is held to."""

    scores: list[float]
    """Of all the nodes, the best first."""
    usual: float
    sure_fall: float
    """Beyond this, a fall is no noise."""
    doubtful_fall: float
    """A fall that is too large to pass may still be the group's own noise, up to this."""
    slow_below: float
    fast_above: float
    apart_below: float = -math.inf

    def shift_of(self, figure: Figure, profile: Profile) -> noise.Shift:
        settings, own = profile.compare, noise.score(figure.metric, figure.value)
        floor, limit = noise.noise_floor(figure, settings), noise.max_passing_fall(figure, settings)
        if figure.is_tail:
            sure = max(self.sure_fall, floor)
        else:  # a few can agree by luck, which only the test for tiers allows for
            is_few = len(self.scores) < _PEERS_THAT_SHOW_THE_NOISE
            sure = min(self.usual - self.slow_below, max(self.sure_fall, floor * is_few))
        notable = min(limit, noise.width_of(profile.fleet.warn_shortfall_fraction))
        width = max(sure, notable + math.log1p(abs(figure.margin_fraction)))
        usual = math.exp(-self.usual if less_is_better(figure.metric) else self.usual)
        shift = noise.Shift(figure, usual, figure.value, width)
        is_far = shift.fall > min(sure, self.doubtful_fall) and noise.is_too_far(shift, settings)
        if own < self.apart_below and limit < math.inf and not noise.is_slight(shift, settings):
            return shift._replace(is_suspect=True)
        # Where two nodes fall too far, each is the other's repeat.
        is_lone = self.usual - self.scores[-2] <= limit
        return shift._replace(is_suspect=is_far, lone_run_on="" if is_lone else None)


def baseline_of(figures: list[Figure], chance: float, profile: Profile) -> Baseline:
    """Of two or more nodes that measured alike. `chance` is that of a false alarm for each."""
    scores = sorted((noise.score(one.metric, one.value) for one in figures), reverse=True)
    limit = max(noise.max_passing_fall(one, profile.compare) for one in figures)
    tiers, apart_below = _tiers(scores, chance * len(scores), limit), _end_of_close_majority(scores)
    if len(scores) < profile.fleet.min_peers:
        floor = max(noise.noise_floor(one, profile.compare) for one in figures)
        # The best may have been lucky, so a sure fall is counted from the middle.
        luck = scores[0] - median_high(scores)
        return Baseline(scores, scores[0], floor + luck, 0, tiers[0][-1], math.inf, apart_below)
    # The standard is the fastest tier that has more than a lucky few in or above it.
    enough = max(min(3, len(scores) / 3), len(scores) / 10)
    tier = next(one for one in tiers if scores[math.ceil(enough) - 1] >= one[-1])
    return Baseline(scores, *_spread(tier, chance, limit), tier[-1], tier[0], apart_below)


def _spread(tier: list[float], chance: float, limit: float) -> tuple[float, float, float]:
    """The usual score, a sure fall and a doubtful one. Outliers cannot widen a median deviation."""
    usual, half = median(tier), max(1, len(tier) // 2)
    if np.mean(tier[:half]) - np.mean(tier[-half:]) > limit:  # no noise is so wide
        return median(tier[:half]), math.inf, 0
    deviations = np.array(tier) - usual
    spread = np.median(abs(deviations)) / special.ndtri(0.75)
    degrees = max(1, int(_MAD_EFFICIENCY * len(tier)))
    sure_fall = min(critical_t(2 * chance, degrees), _MAX_DEVIATIONS) * spread
    of_the_faster_half = math.sqrt(np.mean(deviations[:half] ** 2))
    return usual, sure_fall, -special.ndtri(chance) * min(of_the_faster_half, limit / 2)


def _tiers(scores: list[float], chance: float, wide_step: float) -> list[list[float]]:
    """Where like nodes split into tiers of speed, which a median hides once half are slow.

    Normal noise splits by that `chance`, and no hump of it is `wide_step` apart.
    """
    found = tiers = [scores]
    for _ in range(1, min(_MAX_TIERS, max(2, len(scores) // _NODES_FOR_EACH_TIER))):
        cuts = ((*_best_cut(tier), place) for place, tier in enumerate(tiers) if len(tier) > 1)
        _, size, place = max(cuts)
        tiers = [*tiers[:place], tiers[place][:size], tiers[place][size:], *tiers[place + 1 :]]
        if _are_distinct(scores, tiers, chance, wide_step):
            found = tiers
    return found


def _best_cut(scores: list[float]) -> tuple[float, int]:
    """The sum of squares that it explains, and how many lie above it."""
    count, sizes = len(scores), np.arange(1, len(scores))
    sums = np.cumsum(np.subtract(scores, np.mean(scores)))[:-1]
    explained = sums**2 * count / (sizes * (count - sizes))
    return explained.max(), int(sizes[explained.argmax()])


def _are_distinct(
    scores: list[float], tiers: list[list[float]], chance: float, wide_step: float
) -> bool:
    """An analysis of variance, held to every way that the nodes could have been shared out."""
    degrees, within = len(scores) - len(tiers), sum(len(tier) * np.var(tier) for tier in tiers)
    step = min(np.mean(upper) - np.mean(lower) for upper, lower in pairwise(tiers))
    if degrees < 2 or step < 1e-9:
        return False
    is_wide = step >= min(wide_step, _MIN_DEVIATIONS_APART * math.sqrt(within / degrees))
    log_ways = math.lgamma(len(scores) + 1) - sum(math.lgamma(len(tier) + 1) for tier in tiers)
    log_ways += (len(tiers) - 1) * math.log(len(scores) - 1)  # and every size of tier
    log_tail = degrees / 2 * math.log(max(within / (len(scores) * np.var(scores)), 1e-300))
    return bool(is_wide) and log_ways + log_tail < math.log(chance)


def _end_of_close_majority(scores: list[float]) -> float:
    """The lowest of the best scores, if most agree closely and the rest lie far below.

    A handful of nodes can seldom prove that they form tiers, yet such a gap is no pass.
    """
    size = _best_cut(scores)[1]
    if size < max(_MIN_THAT_AGREE, len(scores) / 2):
        return -math.inf
    min_gap = max(_MIN_PLAIN_GAP, _DEVIATIONS_IN_A_PLAIN_GAP * float(np.std(scores[:size], ddof=1)))
    return scores[size - 1] if scores[size - 1] - scores[size] > min_gap else -math.inf
