"""Whether each case's figures stand, and what in them needs attention."""

from collections.abc import Iterator, Sequence

from iopath_bench.bench.judge.accuracy import MIN_ACCURACY
from iopath_bench.bench.judge.soak import soak_findings
from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.bench.record.models import (
    AccuracyCase,
    Benchmark,
    InferCase,
    ModelCase,
    ScalingCase,
    SoakCase,
    TrainCase,
    label_of,
)
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.system.record.timeline import unusual

_OTHER_LOAD_CORES = 0.3
_BUSY_FRACTION = 0.85
_MAX_NAMED = 5


def bench_findings(cases: Sequence[Benchmark], settings: BenchSettings) -> Iterator[Finding]:
    for case in cases:
        yield from _ending(case)
        if case.has_run:
            yield from _conditions(case, settings)
            yield from _of_its_kind(case, settings)
        if isinstance(case, SoakCase) and (case.has_run or case.points):
            yield from soak_findings(case, settings)
    yield from _short_warm_ups(cases, settings)
    yield from _host_bound(cases)
    ran = sum(case.has_run for case in cases)
    yield Finding(
        id="bench.measured",
        status="pass" if ran else "unknown",
        subject="benchmarks",
        message=f"{ran} of {units.count(len(cases), 'case')} ran.",
    )


def is_unsteady(case: ModelCase, settings: BenchSettings) -> bool:
    return (case.spread_fraction or 0) > settings.warn_spread_fraction


def _finding(
    case: ModelCase, name: str, message: str, fix: str | None = None, status: Status = "warn"
) -> Finding:
    return Finding(
        id=f"bench.{name}",
        status=status,
        subject=f"{case.kind} {label_of(case)}",
        message=message,
        fix=fix,
        advisory=status == "pass",
    )


def _ending(case: ModelCase) -> Iterator[Finding]:
    if isinstance(case, SoakCase) and case.points and not case.has_run:
        message = (
            f"it died after {units.duration(case.points[-1].time_s)}: {case.error or case.skipped}"
        )
        yield _finding(case, "died", message, status="fail")
    elif case.error:
        yield _finding(case, "error", case.error, status="unknown")
    elif case.is_out_of_memory:
        fix = "`iopath bench max-batch` finds the largest batch that fits."
        yield _finding(case, "out-of-memory", case.skipped or "", fix)
    elif case.skipped:
        yield _finding(case, "skipped", case.skipped, status="pass")


def _conditions(case: ModelCase, settings: BenchSettings) -> Iterator[Finding]:
    seen = case.telemetry or Telemetry()
    if is_unsteady(case, settings):
        tries = f", at best in {case.attempts} tries" if case.attempts > 1 else ""
        message = f"its repeats differ by {units.percent(case.spread_fraction or 0)}{tries}."
        yield _finding(case, "unsteady", message, _likely_cause(seen, settings))
    if seen.other_gpu_processes:
        message = "another process used the GPU, so its rate may read low."
        yield _finding(case, "shared-gpu", message, "see `nvidia-smi`, and run it when it is idle.")
    if reasons := unusual(seen.throttles):
        is_meant = reasons == ["application-clocks"] and settings.lock_clocks_hz
        if not is_meant:
            message = f"the GPU was slowed: {units.series(list(map(str, reasons)))}."
            yield _finding(case, "throttled", message, "`iopath audit` checks its health.")
    if _swing_c(seen) > settings.warn_temperature_swing_c and not isinstance(case, SoakCase):
        message = f"the GPU's temperature moved by {_swing_c(seen):.0f} °C while it was timed."
        fix = "a long job may run a little slower: `iopath bench soak` shows by how much."
        yield _finding(case, "temperature", message, fix, "pass")


def _short_warm_ups(cases: Sequence[ModelCase], settings: BenchSettings) -> Iterator[Finding]:
    def is_short(case: ModelCase) -> bool:
        is_inference = isinstance(case, InferCase)
        wanted = settings.infer_warm_up_steps if is_inference else settings.train_warm_up_steps
        return case.warm_up_steps is not None and case.warm_up_steps < wanted

    if count := sum(map(is_short, cases)):
        yield Finding(
            id="bench.short-warm-up",
            status="pass",
            subject="warm-up",
            message=f"time cut it short in {units.count(count, 'case')}.",
            fix="raise bench.warm_up_s in a profile.",
            advisory=True,
        )


def _host_bound(cases: Sequence[ModelCase]) -> Iterator[Finding]:
    """Whoever chooses a card by such a rate would be comparing the two hosts."""

    def has_waited(case: ModelCase) -> bool:
        busy = (case.telemetry or Telemetry()).utilization_fraction
        return busy is not None and busy < _BUSY_FRACTION and not _has_left_the_gpu(case)

    timed = [one for one in cases if one.has_run and isinstance(one, TrainCase | InferCase)]
    if count := sum(map(has_waited, timed)):
        yield Finding(
            id="bench.host-bound",
            status="pass",
            subject="GPU",
            message=(
                f"it was under {units.percent(_BUSY_FRACTION)} busy in "
                f"{units.count(count, 'case')}, where the host's speed limits the rate."
            ),
            fix="to compare cards, raise --batch-size until it is busy.",
            advisory=True,
        )


def _has_left_the_gpu(case: ModelCase) -> bool:
    runtime = case.runtime if isinstance(case, InferCase | AccuracyCase) else None
    return runtime is not None and case.device != "cpu" and runtime.provider.startswith("CPU")


def _swing_c(seen: Telemetry) -> float:
    return (seen.highest_temperature_c or 0) - (seen.lowest_temperature_c or 0)


def _likely_cause(seen: Telemetry, settings: BenchSettings) -> str:
    causes = {
        "another process on the GPU": seen.other_gpu_processes,
        "heat or power slowing the GPU": unusual(seen.throttles),
        "other load on the CPUs": (seen.other_cores or 0) >= _OTHER_LOAD_CORES,
        "the cores' own speed changing, as on a shared host": (
            (seen.yardstick_spread_fraction or 0) > settings.warn_spread_fraction
        ),
        "the GPU warming up": _swing_c(seen) > settings.warn_temperature_swing_c,
        "clocks that move with the power cap, which --lock-clocks stops": seen.throttles,
    }
    cause = next((name for name, is_seen in causes.items() if is_seen), None)
    return f"the likely cause is {cause}." if cause else "no cause was seen; lengthen bench.window."


def _of_its_kind(case: Benchmark, settings: BenchSettings) -> Iterator[Finding]:
    if isinstance(case, TrainCase) and (path := case.input_path) and not path.sustains:
        message = (
            f"the {path.loader} loader supplies {units.number(path.samples_per_s)} samples/s here, "
            f"and it could take {units.number(case.samples_per_s or 0)} ({path.bottleneck})."
        )
        yield _finding(case, "starved", message, path.fix or "`iopath saturate` says why.")
    if isinstance(case, InferCase | AccuracyCase):
        yield from _int8(case)
    if isinstance(case, AccuracyCase):
        yield from _accuracy(case, settings)
    if isinstance(case, ScalingCase) and case.recovery_error:
        message = f"it did not recover from a killed rank: {case.recovery_error}"
        yield _finding(case, "no-recovery", message, status="unknown")
    if isinstance(case, TrainCase) and case.trace and not case.kernels:
        yield _finding(case, "no-trace", "the profiler failed, or saw no kernel.")


def _int8(case: InferCase | AccuracyCase) -> Iterator[Finding]:
    runtime, fix = case.runtime, "install onnxruntime-gpu with TensorRT."
    if _has_left_the_gpu(case):
        message = "it ran on the CPU, as this ONNX Runtime has no provider for the GPU."
        yield _finding(case, "int8-on-cpu", message, fix)
    in_float = runtime.float_convolutions + runtime.float_products if runtime else 0
    if runtime and in_float > (runtime.int8_convolutions or 0) + runtime.int8_products:
        message = f"{runtime.provider} ran {in_float} layers in floating point."
        yield _finding(case, "int8-in-float", message, fix)


def _accuracy(case: AccuracyCase, settings: BenchSettings) -> Iterator[Finding]:
    if case.scores is None:
        message = (
            f"under {units.percent(MIN_ACCURACY)} of its guesses are right, so it has no score: "
            "the folders may not be the weights' classes."
        )
        fix = "check --weights, --classes and their order."
        yield _finding(case, "near-chance", message, fix, "unknown")
    if (case.lost_accuracy_fraction or 0) > settings.accuracy.warn_lost_fraction:
        message = f"it loses {100 * (case.lost_accuracy_fraction or 0):.1f} points against fp32."
        yield _finding(case, "accuracy-lost", message, "the record has each class's scores.")
    if missing := case.uncalibrated_classes:
        names = ", ".join(missing[:_MAX_NAMED]) + ", …" * (len(missing) > _MAX_NAMED)
        message = f"the calibration set lacks {len(missing)} of the classes: {names}."
        yield _finding(case, "uncalibrated", message, "give --calibration images of every class.")
    if case.precision == "int8" and settings.accuracy.calibration is None:
        message = "it was calibrated on images that it is also scored on."
        yield _finding(case, "calibration", message, "give --calibration others.", "pass")
    if unreadable := sum(tier.unreadable_count for tier in case.tiers):
        message = f"{units.count(unreadable, 'image')} could not be decoded, and went unscored."
        yield _finding(case, "unreadable", message, "repair or remove them.")
