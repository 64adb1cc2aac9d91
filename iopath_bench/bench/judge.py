"""What holds for every model benchmark: its costs, whether its figures stand, and their noise."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from iopath_bench.bench.metrics import CASE_FIELDS
from iopath_bench.bench.record.cases import Case, Telemetry
from iopath_bench.bench.record.models import InferCase, ModelCase, Runtime, TrainCase
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.core.metrics import Conditions, Figure, margin_of
from iopath_bench.system.record.timeline import unusual

C = TypeVar("C", bound=ModelCase)
TIME_SLICE_S = 0.01  # what one turn of the scheduler can add to a latency
_RESOLUTIONS = {"cold_start_s": 10, "recovery_s": 10, "peak_memory_bytes": 1e8}
_MIN_OTHER_LOAD_CORES = 0.3
_MIN_BUSY_FRACTION = 0.85


def with_costs(case: C, price: float | None) -> C:
    if case.samples_per_s is None:
        return case
    each, watts = case.samples_per_s / case.rank_count, (case.telemetry or Telemetry()).power_w
    return replace(
        case,
        samples_per_joule=each / watts if watts else None,
        samples_per_price=each * 3600 / price if price else None,
    )


def series_of(case: C, cases: Sequence[C], setting: str) -> list[C]:
    """The cases that ran, and differ from it in that setting at most."""
    rest = case.settings | {setting: None}
    return [one for one in cases if one.has_run and one.settings | {setting: None} == rest]


def is_unsteady(case: ModelCase, settings: BenchSettings) -> bool:
    return (case.spread_fraction or 0) > settings.warn_spread_fraction


def common_findings(case: ModelCase, settings: BenchSettings) -> Iterator[Finding]:
    if case.error:
        yield Finding("bench.error", "unknown", case.subject, case.error)
    elif case.is_out_of_memory:
        fix = "`iopath bench max-batch` finds the largest batch that fits."
        yield Finding("bench.out-of-memory", "warn", case.subject, case.skipped or "", fix)
    elif case.skipped:
        yield note("bench.skipped", case.subject, case.skipped)
    elif case.has_run:
        yield from _conditions(case, case.telemetry or Telemetry(), settings)
        if runtime := getattr(case, "runtime", None):
            yield from _int8(case, runtime)


def _conditions(case: ModelCase, seen: Telemetry, settings: BenchSettings) -> Iterator[Finding]:
    if is_unsteady(case, settings):
        tries = f", at best in {case.attempts} tries" if case.attempts > 1 else ""
        message = f"its repeats differ by {units.percent(case.spread_fraction or 0)}{tries}."
        yield Finding("bench.unsteady", "warn", case.subject, message, _cause(seen, settings))
    if seen.other_gpu_processes:
        message = "another process used the GPU, so its rate may read low."
        fix = "see `nvidia-smi`, and run it again when the GPU is idle."
        yield Finding("bench.shared-gpu", "warn", case.subject, message, fix)
    reasons = unusual(seen.throttles)
    if reasons and not (reasons == ["application-clocks"] and settings.lock_clocks_hz):
        message = f"the GPU was throttled: {units.series(list(map(str, reasons)))}."
        fix = "`iopath audit` checks its health."
        yield Finding("bench.throttled", "warn", case.subject, message, fix)
    if _swing_c(seen) > settings.warn_temperature_swing_c:
        message = f"the GPU's temperature moved by {_swing_c(seen):.0f} °C while it was timed."
        fix = "a long job may run a little slower: `iopath bench soak` shows by how much."
        yield note("bench.temperature", case.subject, message, fix)


def _swing_c(seen: Telemetry) -> float:
    return (seen.highest_temperature_c or 0) - (seen.lowest_temperature_c or 0)


def _cause(seen: Telemetry, settings: BenchSettings) -> str:
    cpu_spread = seen.cpu_spread_fraction or 0
    causes = {
        "another process on the GPU": seen.other_gpu_processes,
        "thermal or power throttling of the GPU": unusual(seen.throttles),
        "other load on the CPUs": (seen.other_cores or 0) >= _MIN_OTHER_LOAD_CORES,
        "a varying CPU speed, as on a shared host": cpu_spread > settings.warn_spread_fraction,
        "the GPU warming up": _swing_c(seen) > settings.warn_temperature_swing_c,
        "clocks that move with the power cap, which --lock-clocks stops": seen.throttles,
    }
    cause = next((name for name, is_seen in causes.items() if is_seen), None)
    return f"the likely cause is {cause}." if cause else "no cause was seen; lengthen bench.window."


def _fell_back_to_cpu(case: ModelCase) -> bool:
    runtime: Runtime | None = getattr(case, "runtime", None)
    return runtime is not None and case.device != "cpu" and runtime.provider.startswith("CPU")


def _int8(case: ModelCase, runtime: Runtime) -> Iterator[Finding]:
    fix = "install onnxruntime-gpu with TensorRT."
    if _fell_back_to_cpu(case):
        message = "it ran on the CPU, as this ONNX Runtime has no provider for the GPU."
        yield Finding("bench.int8-on-cpu", "warn", case.subject, message, fix)
    in_float = runtime.float_convolutions + runtime.float_products
    if in_float > (runtime.int8_convolutions or 0) + runtime.int8_products:
        message = f"{runtime.provider} ran {in_float} layers in floating point."
        yield Finding("bench.int8-in-float", "warn", case.subject, message, fix)


def summary(cases: Sequence[ModelCase], settings: BenchSettings) -> Iterator[Finding]:
    def is_barely_warm(case: ModelCase) -> bool:
        is_inference = isinstance(case, InferCase)
        wanted = settings.infer_warm_up_steps if is_inference else settings.train_warm_up_steps
        return case.warm_up_steps is not None and case.warm_up_steps < wanted

    if count := sum(map(is_barely_warm, cases)):
        message = f"it hit its time limit in {units.count(count, 'case')}."
        yield note("bench.short-warm-up", "warm-up", message, "raise bench.warm_up_s in a profile.")
    if count := sum(map(_is_host_bound, cases)):
        message = (
            f"it was under {units.percent(_MIN_BUSY_FRACTION)} busy in "
            f"{units.count(count, 'case')}, where the host's speed limits the rate."
        )
        fix = "to compare cards, raise --batch-size until it is busy."
        yield note("bench.host-bound", "GPU", message, fix)
    yield tally("bench.measured", "benchmarks", cases)


def _is_host_bound(case: ModelCase) -> bool:
    """Whoever chooses a card by such a rate would be comparing the two hosts."""
    busy = (case.telemetry or Telemetry()).utilization_fraction
    is_timed = case.has_run and isinstance(case, TrainCase | InferCase)
    is_idle = busy is not None and busy < _MIN_BUSY_FRACTION
    return is_timed and is_idle and not _fell_back_to_cpu(case)


def tally(finding_id: str, subject: str, cases: Sequence[Case]) -> Finding:
    ran = sum(case.has_run for case in cases)
    message = f"{ran} of {units.count(len(cases), 'case')} ran."
    return Finding(finding_id, "pass" if ran else "unknown", subject, message)


def common_figures(case: ModelCase, cpu_count: int, conditions: Conditions) -> Iterator[Figure]:
    """`conditions` are the settings that its subject leaves out."""
    rate, margin, jitter_s = case.samples_per_s, margin_of(case.interval), TIME_SLICE_S / 10
    timed = Figure("case_samples_per_s", rate or 0, case.subject, "", "step", margin, conditions)
    if case.device_name is None:  # it ran on the CPU
        seen, jitter_s = case.telemetry or Telemetry(), TIME_SLICE_S
        margin += (seen.other_cores or 0) / cpu_count
        timed = timed._replace(
            noise="loading", margin_fraction=margin, cpu_reference_s=seen.cpu_reference_s
        )
    if rate:
        yield timed
    tails = {"p90_s": jitter_s, "p99_s": jitter_s, **_RESOLUTIONS} if rate else {}
    for field in CASE_FIELDS:
        if (value := getattr(case, field, None)) is None:
            continue
        figure = timed._replace(metric=f"case_{field}", value=value)
        if field == "peak_memory_bytes":  # the noise of a timing does not touch it
            figure = Figure(figure.metric, value, case.subject, "", "none", 0, conditions)
        if field in tails:
            yield figure.as_tail(tails[field])
        else:  # all but the median follow from the rate
            yield figure if field == "p50_s" else figure._replace(noise=None)
