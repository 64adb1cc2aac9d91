"""Accuracy, recall and F1 with trained weights, and what each precision loses against fp32."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.bench.judge import common_findings, series_of
from iopath_bench.bench.kinds.infer import runtime_facts
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid, not_installed
from iopath_bench.bench.measure.tiers import find_tiers
from iopath_bench.bench.record.models import AccuracyCase, Scores, Tier
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.bench.tables import case_table, column, labels, table
from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.findings import Finding, note
from iopath_bench.core.metrics import Figure
from iopath_bench.report.view import Block, Facts

_DEFAULT_BATCH = 32
_MIN_ACCURACY = 0.05  # below it, the folders are more likely wrong than the model
_MAX_NAMED = 5
_SCORES = {"accuracy": "accuracy_fraction", "recall": "recall_fraction", "F1": "f1_fraction"}


def _cases(grid: Grid) -> Iterator[AccuracyCase]:
    weights = grid.settings.accuracy.weights or grid.model.pretrained
    if weights is None:
        hint = "name a timm model, as in timm:resnet200d.ra2_in1k."
        raise InputError(f"iopath knows no trained weights for {grid.fixed['model']}.", hint)
    if "://" in weights:  # it would be recorded, with any token in it
        raise InputError("--weights takes a timm name or a file, not a URL.", "download it first.")
    return grid.cases(
        AccuracyCase,
        precision=grid.matrix.precisions or ["fp32"],
        batch_size=grid.matrix.batch_sizes or [_DEFAULT_BATCH],
        input_size=[None],  # the weights have their own
        weights=[weights],
        tiers=[find_tiers(grid.settings.accuracy)],
        skipped=[not_installed("accuracy", ["timm"], "models")],
    )


def _conclude(cases: list[AccuracyCase]) -> Iterator[AccuracyCase]:
    cases = [_with_scores(case) if case.has_run else case for case in cases]
    # If the weights score well in one precision, a collapse in another is a real result.
    trusted = {c.weights for c in cases if c.scores and c.scores.accuracy_fraction >= _MIN_ACCURACY}
    for case in cases:
        fp32 = (c.scores for c in series_of(case, cases, "precision") if c.precision == "fp32")
        if case.weights not in trusted:
            tiers = tuple(replace(tier, scores=None, classes=()) for tier in case.tiers)
            case = replace(case, tiers=tiers, scores=None)
        elif case.scores and case.precision != "fp32" and (reference := next(fp32, None)):
            lost = reference.accuracy_fraction - case.scores.accuracy_fraction
            case = replace(case, lost_accuracy_fraction=lost)
        yield case


def _with_scores(case: AccuracyCase) -> AccuracyCase:
    tiers = tuple(_scored(tier, dict(case.class_names)) for tier in case.tiers)
    each, weights = [tier.scores for tier in tiers if tier.scores], [t.weight for t in tiers]
    return replace(case, tiers=tiers, scores=_mean("all", each, weights))


def _scored(tier: Tier, names: Mapping[int, str]) -> Tier:
    """Only the classes that the tier has images of are averaged over."""
    actual, predicted, right = Counter[int](), Counter[int](), Counter[int]()
    for truth, prediction, count in tier.guesses:
        actual[truth] += count
        predicted[prediction] += count
        right[truth] += count * (truth == prediction)
    total = actual.total()
    classes = tuple(
        Scores(
            name=names.get(one, str(one)),
            image_count=actual[one],
            accuracy_fraction=1 - (actual[one] + predicted[one] - 2 * right[one]) / total,
            recall_fraction=right[one] / actual[one],
            f1_fraction=2 * right[one] / (actual[one] + predicted[one]),
        )
        for one in sorted(actual)
    )
    scores = replace(_mean(tier.name, classes), accuracy_fraction=right.total() / total)
    return replace(tier, scores=scores, classes=classes)


def _mean(name: str, parts: Sequence[Scores], weights: list[float] | None = None) -> Scores:
    means = {key: fmean([getattr(one, key) for one in parts], weights) for key in _SCORES.values()}
    return Scores(name=name, image_count=sum(one.image_count for one in parts), **means)


def _findings(case: AccuracyCase, settings: BenchSettings) -> Iterator[Finding]:
    yield from common_findings(case, settings)
    if not case.has_run:
        return
    if case.scores is None:
        message = (
            f"under {units.percent(_MIN_ACCURACY)} of its predictions are right, so it has no "
            "score: the folders may not be the weights' classes."
        )
        fix = "check --weights, --classes and their order."
        yield Finding("bench.near-chance", "unknown", case.subject, message, fix)
    if (lost := case.lost_accuracy_fraction or 0) > settings.accuracy.warn_lost_fraction:
        message = f"its accuracy is {100 * lost:.1f} points below that in fp32."
        fix = "the record has each class's scores."
        yield Finding("bench.accuracy-lost", "warn", case.subject, message, fix)
    if missing := case.uncalibrated_classes:
        names = units.series(list(missing), limit=_MAX_NAMED)
        message = f"the calibration set lacks {len(missing)} of the classes: {names}."
        fix = "give --calibration images of every class."
        yield Finding("bench.uncalibrated", "warn", case.subject, message, fix)
    if case.precision == "int8" and settings.accuracy.calibration is None:
        message = "it was calibrated on images that it is also scored on."
        yield note("bench.calibration", case.subject, message, "give --calibration other images.")
    if unreadable := sum(tier.unreadable_count for tier in case.tiers):
        message = f"{units.count(unreadable, 'image')} could not be decoded, and went unscored."
        yield Finding("bench.unreadable", "warn", case.subject, message, "repair or remove them.")


def _figure(case: AccuracyCase) -> Figure | None:
    if case.scores is None:
        return None
    conditions = ("weights", case.weights), ("labelled images", str(case.scores.image_count))
    accuracy = case.scores.accuracy_fraction
    return Figure("case_accuracy_fraction", accuracy, case.subject, "", "none", 0, conditions)


def _view(cases: list[AccuracyCase]) -> Iterator[Block]:
    columns = {name: column(f"scores.{key}", "{:.1%}".format) for name, key in _SCORES.items()}
    change = column("lost_accuracy_fraction", lambda lost: f"{0 - 100 * lost:+.1f}")
    yield case_table(cases, columns | {"against fp32": change})
    if not (ran := [case for case in cases if case.scores]):
        return
    columns = {name: column(key, "{:.1%}".format) for name, key in _SCORES.items()}
    columns = {"images": column("image_count")} | columns
    if len(ran[0].tiers) > 1:
        tiers = [
            (f"{name}, {tier.name} (weight {tier.weight:g})", tier.scores, "")
            for name, case in zip(labels(ran)[1], ran, strict=True)
            for tier in case.tiers
        ]
        yield table("by tier", tiers, columns)
    classes = [(f"{c.name} ({tier.name})", c, "") for tier in ran[0].tiers for c in tier.classes]
    weakest = sorted(classes, key=lambda row: row[1].f1_fraction)[:_MAX_NAMED]
    yield table(f"weakest classes in {ran[0].precision}", weakest, columns)
    yield Facts([("Weights", ", ".join(dict.fromkeys(case.weights for case in ran)))])
    yield from runtime_facts(ran)


KIND = model_kind(
    "Accuracy",
    cases=_cases,
    supports=["int8"],
    conclude=_conclude,
    findings=_findings,
    figure=_figure,
    view=_view,
)
