"""The figures that follow from what the cases measured."""

from collections.abc import Sequence

from msgspec.structs import replace

from iopath_bench.bench.catalog.accelerators import peak_flops_per_s
from iopath_bench.bench.judge.accuracy import labels_match, with_scores, without_scores
from iopath_bench.bench.judge.soak import with_slopes
from iopath_bench.bench.record.models import (
    AccuracyCase,
    Benchmark,
    ModelCase,
    ScalingCase,
    SoakCase,
    TrainCase,
)
from iopath_bench.models.catalog import find_model

_HOUR_S = 3600


def with_conclusions(cases: Sequence[Benchmark], price: float | None) -> list[Benchmark]:
    alone = [_with_costs(_by_itself(case), price) for case in cases]
    ran = [case for case in alone if case.has_run]
    return [_beside_others(case, ran) if case.has_run else case for case in alone]


def _by_itself(case: Benchmark) -> Benchmark:
    match case:
        case TrainCase(samples_per_s=float(rate)):
            epoch_samples = find_model(case.model).epoch_samples
            return replace(
                case,
                epoch_s=epoch_samples and epoch_samples / rate,
                flops_per_s=case.sample_flops and case.sample_flops * rate / case.ranks,
                peak_flops_per_s=peak_flops_per_s(case.device_name, case.precision),
            )
        case AccuracyCase() if case.has_run:
            return with_scores(case)
        case SoakCase():
            return with_slopes(case)
    return case


def _with_costs(case: Benchmark, price: float | None) -> Benchmark:
    if case.samples_per_s is None:
        return case
    each = case.samples_per_s / getattr(case, "ranks", 1)
    watts = case.telemetry.power_w if case.telemetry else None
    return replace(
        case,
        samples_per_joule=each / watts if watts else None,
        samples_per_price=each * _HOUR_S / price if price else None,
    )


def _differs_only_in(case: ModelCase, other: ModelCase, setting: str) -> bool:
    return other.kind == case.kind and other.settings | {setting: 0} == case.settings | {setting: 0}


def _beside_others(case: Benchmark, ran: Sequence[Benchmark]) -> Benchmark:
    if isinstance(case, ScalingCase):
        series = [
            o for o in ran if isinstance(o, ScalingCase) and _differs_only_in(case, o, "ranks")
        ]
        fewest = min(series, key=lambda other: other.ranks)
        if len(series) > 1 and case.samples_per_s and fewest.samples_per_s:
            speed_up = case.samples_per_s / fewest.samples_per_s
            efficiency = speed_up * fewest.ranks / case.ranks
            return replace(case, speed_up=speed_up, efficiency_fraction=efficiency)
    if isinstance(case, AccuracyCase) and not labels_match(case, ran):
        return without_scores(case)
    if isinstance(case, AccuracyCase) and case.scores and case.precision != "fp32":
        for other in ran:
            is_reference = other.precision == "fp32" and _differs_only_in(case, other, "precision")
            if isinstance(other, AccuracyCase) and other.scores and is_reference:
                lost = other.scores.accuracy_fraction - case.scores.accuracy_fraction
                return replace(case, lost_accuracy_fraction=lost)
    return case
