from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.models import AccuracyCase, Scores
from iopath_bench.bench.report.infer import runtime_facts
from iopath_bench.bench.report.tables import case_table, column, labels
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts, Table

TITLE = "Accuracy"
_WEAKEST_CLASSES = 5


def _share(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def view(cases: Sequence[AccuracyCase]) -> Iterator[Block]:
    columns = {
        "accuracy": column("scores", lambda scores: _share(scores.accuracy_fraction)),
        "recall": column("scores", lambda scores: _share(scores.recall_fraction)),
        "F1": column("scores", lambda scores: _share(scores.f1_fraction)),
        "against fp32": column("lost_accuracy_fraction", lambda lost: f"{0 - 100 * lost:+.1f}"),
    }
    yield case_table(cases, columns)
    ran = [case for case in cases if case.scores]
    if not ran:
        return
    header = ["images", "accuracy", "recall", "F1"]
    if len(ran[0].tiers) > 1:
        rows = [
            [f"{name}, {tier.name} (weight {tier.weight:g})", *_cells(tier.scores)]
            for name, case in zip(labels(ran)[1], ran, strict=True)
            for tier in case.tiers
            if tier.scores
        ]
        yield Table(["by tier", *header], rows)
    classes = [(f"{one.name} ({tier.name})", one) for tier in ran[0].tiers for one in tier.classes]
    weakest = sorted(classes, key=lambda pair: pair[1].f1_fraction)[:_WEAKEST_CLASSES]
    title = f"weakest classes in {ran[0].precision}"
    yield Table([title, *header], [[name, *_cells(scores)] for name, scores in weakest])
    yield Facts([("Weights", ", ".join(dict.fromkeys(case.weights for case in ran)))])
    yield from runtime_facts(ran)


def _cells(scores: Scores) -> list[str]:
    shares = (scores.accuracy_fraction, scores.recall_fraction, scores.f1_fraction)
    return [units.number(scores.image_count), *map(_share, shares)]
