"""Finds where like nodes split into tiers of speed. A median cannot, once half are slow."""

import math
from itertools import accumulate, pairwise
from statistics import fmean, stdev

_MAX_TIERS = 4
_NODES_FOR_EACH_TIER = 4
_MIN_DEVIATIONS_APART = 6  # other users of a disk make humps that lie closer than this
_MIN_THAT_AGREE = 3
_DEVIATIONS_IN_A_PLAIN_GAP = 12
_MIN_PLAIN_GAP = math.log(1.5)  # a sound run on a virtual disk can fall nearly this far


def tiers_of(scores: list[float], chance: float, wide_step: float) -> list[list[float]]:
    """The best first. Normal noise splits by that `chance`, and no hump is `wide_step` apart."""
    found = tiers = [sorted(scores, reverse=True)]
    for _ in range(1, min(_MAX_TIERS, max(2, len(scores) // _NODES_FOR_EACH_TIER))):
        cuts = ((*_best_cut(tier), place) for place, tier in enumerate(tiers) if len(tier) > 1)
        _, size, place = max(cuts)
        tiers = [*tiers[:place], tiers[place][:size], tiers[place][size:], *tiers[place + 1 :]]
        if _are_distinct(tiers, chance, wide_step):
            found = tiers
    return found


def close_majority_ends_at(scores: list[float]) -> float:
    """The lowest of the best scores, if most agree closely and the rest lie far below.

    A handful of nodes can seldom prove that they form tiers, yet such a gap is no pass.
    """
    size = _best_cut(scores)[1]
    if size < max(_MIN_THAT_AGREE, len(scores) / 2):
        return -math.inf
    least_gap = max(_MIN_PLAIN_GAP, _DEVIATIONS_IN_A_PLAIN_GAP * stdev(scores[:size]))
    return scores[size - 1] if scores[size - 1] - scores[size] > least_gap else -math.inf


def _best_cut(scores: list[float]) -> tuple[float, int]:
    """The sum of squares that it explains, and how many lie above it."""
    count, mean = len(scores), fmean(scores)
    sums = accumulate(score - mean for score in scores[:-1])
    return max(
        (total**2 * count / (size * (count - size)), size) for size, total in enumerate(sums, 1)
    )


def _are_distinct(tiers: list[list[float]], chance: float, wide_step: float) -> bool:
    """An analysis of variance, held to every way that the nodes could have been shared out."""
    scores = [score for tier in tiers for score in tier]
    degrees, within = len(scores) - len(tiers), sum(map(_squares, tiers))
    step = min(fmean(upper) - fmean(lower) for upper, lower in pairwise(tiers))
    if degrees < 2 or step < 1e-9:
        return False
    if step < min(wide_step, _MIN_DEVIATIONS_APART * math.sqrt(within / degrees)):
        return False
    log_ways = math.lgamma(len(scores) + 1) - sum(math.lgamma(len(tier) + 1) for tier in tiers)
    log_ways += (len(tiers) - 1) * math.log(len(scores) - 1)  # and every size of tier
    log_tail = degrees / 2 * math.log(max(within / _squares(scores), 1e-300))
    return log_ways + log_tail < math.log(chance)


def _squares(scores: list[float]) -> float:
    mean = fmean(scores)
    return sum((score - mean) ** 2 for score in scores)
