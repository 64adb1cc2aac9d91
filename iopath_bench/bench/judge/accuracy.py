"""Accuracy, recall and F1, from how often each class was taken for each other."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.bench.record.models import AccuracyCase, Benchmark, Scores, Tier

MIN_ACCURACY = 0.05  # below it, the folders are more likely wrong than the model


def without_scores(case: AccuracyCase) -> AccuracyCase:
    tiers = tuple(replace(tier, scores=None, classes=()) for tier in case.tiers)
    return replace(case, tiers=tiers, scores=None)


def labels_match(case: AccuracyCase, ran: Iterable[Benchmark]) -> bool:
    """If the weights score well in one precision, a collapse in another is a real result."""
    kin = (one for one in ran if isinstance(one, AccuracyCase) and one.weights == case.weights)
    return any(one.scores and one.scores.accuracy_fraction >= MIN_ACCURACY for one in kin)


def with_scores(case: AccuracyCase) -> AccuracyCase:
    tiers = tuple(_scored(tier, dict(case.class_names)) for tier in case.tiers)
    each, weights = [tier.scores for tier in tiers if tier.scores], [t.weight for t in tiers]
    overall = Scores(
        name="all",
        image_count=sum(one.image_count for one in each),
        accuracy_fraction=fmean([one.accuracy_fraction for one in each], weights),
        recall_fraction=fmean([one.recall_fraction or 0 for one in each], weights),
        f1_fraction=fmean([one.f1_fraction for one in each], weights),
    )
    return replace(case, tiers=tiers, scores=overall)


def _scored(tier: Tier, names: Mapping[int, str]) -> Tier:
    """Only the classes that the tier has images of are averaged over."""
    actual, guessed, right = Counter[int](), Counter[int](), Counter[int]()
    for truth, guess, count in tier.guesses:
        actual[truth] += count
        guessed[guess] += count
        right[truth] += count * (truth == guess)
    total = actual.total()
    classes = tuple(
        Scores(
            name=names.get(one, str(one)),
            image_count=actual[one],
            accuracy_fraction=1 - (actual[one] + guessed[one] - 2 * right[one]) / total,
            recall_fraction=right[one] / actual[one],
            f1_fraction=2 * right[one] / (actual[one] + guessed[one]),
        )
        for one in sorted(actual)
    )
    scores = Scores(
        name=tier.name,
        image_count=total,
        accuracy_fraction=right.total() / total,
        recall_fraction=fmean(one.recall_fraction or 0 for one in classes),
        f1_fraction=fmean(one.f1_fraction for one in classes),
    )
    return replace(tier, scores=scores, classes=classes)
