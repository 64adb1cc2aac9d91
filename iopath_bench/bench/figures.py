"""The benchmarks' part of a record's flat list of figures."""

from collections.abc import Iterator

import msgspec

from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.models import AccuracyCase, Benchmark, MaxBatchCase, label_of
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.core import units
from iopath_bench.core.metrics import CASE_FIELDS, Conditions, Figure, Noise, margin_of
from iopath_bench.core.record import Record
from iopath_bench.core.saved_settings import asked_settings

_TIME_SLICE_S = 0.01  # what one turn of the scheduler can add to a latency
_RESOLUTIONS = {"cold_start_s": 10, "recovery_s": 10, "peak_memory_bytes": 1e8}
# The first that a load has stands for all.
_THROUGHPUTS = ("output_tokens_per_s", "output_chunks_per_s", "requests_per_s")
_MAX_LAUNCHES_IN_A_SHORT_KERNEL, _MIN_STALL_RATIO = 4, 1.5
_MIN_FLOPS_FOR_A_BYTE = 10  # of an operator that is known by its arithmetic


class _Llm(msgspec.Struct):
    sweep: bool = False
    goodput_s: dict[str, float] = msgspec.field(default_factory=dict)


class _Asked(msgspec.Struct):
    llm: _Llm = msgspec.field(default_factory=_Llm)


def subject_of(case: Benchmark | OpCase | LlmCase) -> str:
    if isinstance(case, OpCase):
        return f"{case.label} on {case.device}"
    return case.label if isinstance(case, LlmCase) else f"{case.kind} {label_of(case)}"


def case_figures(record: Record) -> Iterator[Figure]:
    cpu_count = len(record.machine.allowed_cpus) if record.machine else 1
    asked, is_past_the_knee = asked_settings(record, "bench", _Asked).llm, False
    for case in (one for one in record.benchmarks if one.has_run):
        if isinstance(case, LlmCase):
            for figure in _of_a_server(case, asked):
                yield figure._replace(is_optional=figure.is_optional or is_past_the_knee)
            is_past_the_knee |= asked.sweep and case.is_knee  # a repeat may stop sooner
        else:
            yield from _of_an_op(case) if isinstance(case, OpCase) else _of_a_model(case, cpu_count)


def _of_a_model(case: Benchmark, cpu_count: int) -> Iterator[Figure]:
    subject, rate, conditions = subject_of(case), case.samples_per_s, _conditions(case)
    margin = margin_of(case.interval)
    timed = Figure("case_samples_per_s", rate or 0, subject, "", "step", margin, conditions)
    if case.device_name is None:  # it ran on the CPU
        seen = case.telemetry or Telemetry()
        margin += (seen.other_cores or 0) / cpu_count
        timed = timed._replace(
            noise="loading", margin_fraction=margin, yardstick_s=seen.yardstick_s
        )
    if rate:
        yield timed
    if isinstance(case, MaxBatchCase) and case.largest_batch:
        yield Figure("case_largest_batch", case.largest_batch, subject, "", "none", 0, conditions)
    if isinstance(case, AccuracyCase) and case.scores:
        accuracy = case.scores.accuracy_fraction
        yield Figure("case_accuracy_fraction", accuracy, subject, "", "none", 0, conditions)
    jitter_s = _TIME_SLICE_S if case.device_name is None else _TIME_SLICE_S / 10
    tails = {"p90_s": jitter_s, "p99_s": jitter_s, **_RESOLUTIONS} if rate else {}
    for field in CASE_FIELDS:
        if (value := getattr(case, field, None)) is not None:
            figure = timed._replace(metric=f"case_{field}", value=value)
            if field == "peak_memory_bytes":  # the noise of a timing does not touch it
                figure = Figure(figure.metric, value, subject, "", "none", 0, conditions)
            if field in tails:
                yield figure.as_tail(tails[field])
            else:  # all but the median follow from the rate
                yield figure if field == "p50_s" else figure._replace(noise=None)


def _conditions(case: Benchmark) -> Conditions:
    """The settings that its subject leaves out."""
    if isinstance(case, AccuracyCase) and case.scores:
        return ("weights", case.weights), ("labelled images", str(case.scores.image_count))
    if isinstance(case, MaxBatchCase) and case.memory_cap_bytes:
        return (("memory cap", units.size(case.memory_cap_bytes)),)
    return ()


def _waited_for_the_host(case: OpCase) -> bool:
    """A kernel that is barely longer than its launch shows the host's stalls in its slow calls."""
    if not (case.device_name and case.p10_s and case.p90_s and case.launch_s):
        return False
    is_short = case.p10_s < _MAX_LAUNCHES_IN_A_SHORT_KERNEL * case.launch_s
    return is_short and case.p90_s > _MIN_STALL_RATIO * case.p10_s


def _of_an_op(case: OpCase) -> Iterator[Figure]:
    """What bounds it differs between cards and runs, so its shape picks the figure to compare."""
    subject, margin = subject_of(case), case.spread_fraction or 0
    # One that shows only the cost of a launch varies as a tail does, which is room enough.
    is_tail = case.bound == "launch" or _waited_for_the_host(case)
    noise: Noise = "copy" if case.device_name else "loading" if is_tail else "cpu_operator"
    if case.arguments.get("pageable") and not is_tail:  # a core stages it, and sets its speed
        noise = "cpu_operator"
    moved_bytes = (case.read_bytes or 0) + (case.write_bytes or 0)
    is_arithmetic = (case.flops or 0) > _MIN_FLOPS_FOR_A_BYTE * moved_bytes
    telling = "flops_per_s" if is_arithmetic else "bytes_per_s"
    for field in ("flops_per_s", "bytes_per_s", "latency_s"):
        if value := getattr(case, field):
            figure = Figure(f"op_{field}", value, subject, "", None, margin)
            yield figure._replace(noise=noise, is_tail=is_tail) if field == telling else figure


def _of_a_server(case: LlmCase, asked: _Llm) -> Iterator[Figure]:
    margin = 1 / (case.completed_count or 1) ** 0.5  # a few requests say little
    if case.end_to_end_s and case.end_to_end_s.p50:
        margin += _lag_s(case) / case.end_to_end_s.p50

    def figure(name: str, value: float, is_compared: bool = True) -> Figure:
        noise: Noise | None = "loading" if is_compared else None
        return Figure(f"llm_{name}", value, case.label, "", noise, margin)

    first, each, lengths = case.first_token_s, case.output_token_s, case.input_tokens
    rates = [name for name in _THROUGHPUTS if getattr(case, name)]
    for name in rates:
        yield figure(name, getattr(case, name), is_compared=name == rates[0])
    if case.good_requests_per_s is not None:
        limits = ", ".join(f"{n} {units.duration(s)}" for n, s in sorted(asked.goodput_s.items()))
        goodput = figure("good_requests_per_s", case.good_requests_per_s)
        yield goodput._replace(conditions=(("goodput's limits", limits),))
    if first and first.p50 and lengths:
        yield figure("prefill_tokens_per_s", lengths.p50 / first.p50, is_compared=False)
    if each and each.p50:
        yield figure("decode_tokens_per_s", 1 / each.p50, is_compared=False)
    yield figure("failed_requests", sum(one.count for one in case.failures), is_compared=False)
    yield from _latencies(case, margin)


def _lag_s(case: LlmCase) -> float:
    """What a client on busy cores added to each time that it took."""
    return (case.client and case.client.loop_lag_s) or 0


def _latencies(case: LlmCase, margin: float) -> Iterator[Figure]:
    delay_s = _TIME_SLICE_S + _lag_s(case)

    def figure(name: str, value: float) -> Figure:
        return Figure(f"llm_{name}", value, case.label, "", "loading", margin)

    for name, spread, jitter_s in (
        ("first_token", case.first_token_s, delay_s),
        ("output_token", case.output_token_s, delay_s / max(1, case.asked_output_tokens)),
        ("end_to_end", case.end_to_end_s, delay_s),
    ):
        if spread:
            median = figure(f"{name}_p50_s", spread.p50)._replace(resolution=jitter_s)
            # Answers of any length take any time.
            is_loose = name == "end_to_end" and not case.forces_length
            yield median.as_tail(jitter_s) if is_loose else median
            for cut, value in (("p90", spread.p90), ("p99", spread.p99)):
                if value:
                    yield figure(f"{name}_{cut}_s", value).as_tail(5 * jitter_s)
