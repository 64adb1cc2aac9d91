"""A server's figures, from the requests that succeeded, and whether the client set them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import msgspec
from msgspec.structs import replace

from iopath_bench.bench.judge import TIME_SLICE_S
from iopath_bench.bench.record.cases import Spread
from iopath_bench.bench.record.llm import FailureKind, Failures, LlmCase, Request
from iopath_bench.bench.settings import BenchSettings, LlmSettings
from iopath_bench.core import units
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.core.saved_settings import asked_settings

_KNEE_FRACTION = 0.9  # of the best rate
_BUSY_FRACTION = 0.6
_MIN_CPU_S = 1  # in less, opening the connections alone can keep a client busy
_MIN_BACKLOG_S = 0.5  # unless it was also this late in all: then it had fallen behind
_MIN_LATE_S = 1  # in less, it may be one hiccup of the machine
_NOTICEABLE_LAG_S = 0.005
_SCHEDULER_LAG_S = 0.05  # on shared cores, even an idle process waits out a few time slices
_TTFT_FRACTION, _REQUEST_FRACTION = 0.05, 0.5
# The first that a load has is compared, and stands for all.
_THROUGHPUTS = ("output_tokens_per_s", "output_chunks_per_s", "requests_per_s")


def conclude(cases: Sequence[LlmCase], settings: BenchSettings) -> list[LlmCase]:
    rated = [_rated(case, settings.llm) for case in cases]
    knee = find_knee(rated)
    return [replace(case, is_knee=case is knee) for case in rated]


def is_reliable(case: LlmCase) -> bool:
    return case.has_run and not (case.failures or case.is_client_limited)


def find_knee(cases: Sequence[LlmCase]) -> LlmCase | None:
    """The least concurrency that comes near the best rate. `None` while more still helps."""
    closed = [case for case in cases if case.concurrency and is_reliable(case)]
    closed.sort(key=lambda case: case.concurrency or 0)
    has_tokens = all(case.output_tokens_per_s for case in closed)
    rates = [(c.output_tokens_per_s if has_tokens else c.requests_per_s) or 0 for c in closed]
    pairs = zip(closed[:-1], rates, strict=False)
    return next((case for case, rate in pairs if rate >= _KNEE_FRACTION * max(rates)), None)


def _rated(case: LlmCase, settings: LlmSettings) -> LlmCase:
    messages: dict[FailureKind, list[str]] = defaultdict(list)
    for request in case.requests:
        if request.failure:
            messages[request.failure].append(request.message or "")
    failures = tuple(Failures(kind=k, count=len(m), example=m[0]) for k, m in messages.items())
    answered = [request for request in case.requests if request.failure is None]
    case = replace(case, completed_count=len(answered), failures=failures)
    if not (answered and (duration_s := case.duration_s)):
        return replace(case, error=case.error or "no request succeeded.")
    good = _good_count(answered, settings)
    is_counted = all(request.output_tokens for request in answered)
    pieces = sum((one.output_tokens or 0) if is_counted else one.chunks for one in answered)
    told = [one for one in answered if one.cached_tokens is not None and one.input_tokens]
    template = case.template_tokens or 0  # every prompt begins with some of it
    cached = sum(max(0, (one.cached_tokens or 0) - template) for one in told)
    case = replace(
        case,
        first_token_s=Spread.of(one.first_token_s for one in answered),
        output_token_s=Spread.of(one.output_token_s for one in answered),
        end_to_end_s=Spread.of(one.end_s for one in answered),
        input_tokens=Spread.of(one.input_tokens for one in answered),
        output_tokens=Spread.of(one.output_tokens for one in answered),
        token_source="usage" if is_counted else "chunks",
        output_tokens_per_s=pieces / duration_s if is_counted else None,
        output_chunks_per_s=None if is_counted else pieces / duration_s,
        requests_per_s=len(answered) / duration_s,
        good_requests_per_s=None if good is None else good / duration_s,
        mean_concurrency=sum(one.end_s - one.lag_s for one in case.requests) / duration_s,
        cached_fraction=cached / sum(one.input_tokens or 0 for one in told) if told else None,
    )
    return replace(case, is_client_limited=client_limit(case) is not None)


def _good_count(requests: Sequence[Request], settings: LlmSettings) -> int | None:
    """A TPOT that was not measured meets no limit. An answer of one token has none to meet."""
    limits_s = settings.goodput_s
    lacks_tpot = any(one.output_token_s is None and one.streamed_tokens != 1 for one in requests)
    if not limits_s or ("tpot" in limits_s and lacks_tpot):
        return None
    each = ({"ttft": r.first_token_s, "tpot": r.output_token_s, "e2e": r.end_s} for r in requests)
    return sum(all((times_s[n] or 0) <= limits_s[n] for n in limits_s) for times_s in each)


def client_limit(case: LlmCase) -> str | None:
    """Why the server's speed is unknown, if it is."""
    client, duration_s = case.client, case.duration_s
    if not (client and duration_s and case.end_to_end_s):
        return None
    cpu_s, late_s = client.cpu_fraction * duration_s, client.late_s or 0
    if (reason := _busy(case)) and (cpu_s >= _MIN_CPU_S or late_s >= _MIN_BACKLOG_S):
        return reason
    allowed_s = min(_SCHEDULER_LAG_S, _REQUEST_FRACTION * case.end_to_end_s.p50)
    return _late(case, allowed_s) if late_s >= _MIN_LATE_S else None


def client_strain(case: LlmCase) -> str | None:
    """Why the times may be somewhat long, though the client was not shown to be the limit."""
    return _busy(case) or _late(case, _NOTICEABLE_LAG_S)


def _busy(case: LlmCase) -> str | None:
    used = case.client.cpu_fraction if case.client else 0
    return f"it used {units.percent(used)} of its core" if used >= _BUSY_FRACTION else None


def _late(case: LlmCase, allowed_s: float) -> str | None:
    if case.client is None or case.first_token_s is None:
        return None
    lag_s = max(case.client.loop_lag_s or 0, fmean(request.lag_s for request in case.requests))
    is_late = lag_s > max(allowed_s, _TTFT_FRACTION * case.first_token_s.p50)
    return f"it ran {units.duration(lag_s)} late" if is_late else None


class _Llm(msgspec.Struct):
    sweep: bool = False
    goodput_s: dict[str, float] = msgspec.field(default_factory=dict)


class _Asked(msgspec.Struct):
    llm: _Llm = msgspec.field(default_factory=_Llm)


def figures(cases: Sequence[LlmCase], record: Record) -> Iterator[Figure]:
    asked, is_past_the_knee = asked_settings(record, "bench", _Asked).llm, False
    for case in cases:
        lag_s = (case.client and case.client.loop_lag_s) or 0  # the client's part in every time
        margin = 1 / (case.completed_count or 1) ** 0.5  # a few requests say little
        if case.end_to_end_s and case.end_to_end_s.p50:
            margin += lag_s / case.end_to_end_s.p50
        common = Figure("", 0, case.subject, "", "loading", margin, is_optional=is_past_the_knee)
        yield from _rates(case, common, asked.goodput_s)
        yield from _latencies(case, common, TIME_SLICE_S + lag_s)
        is_past_the_knee |= asked.sweep and case.is_knee  # a repeat may stop sooner


def _rates(case: LlmCase, common: Figure, goodput_s: dict[str, float]) -> Iterator[Figure]:
    rates = {name: rate for name in _THROUGHPUTS if (rate := getattr(case, name))}
    compared = [*rates][:1]
    first, each, lengths = case.first_token_s, case.output_token_s, case.input_tokens
    rates["good_requests_per_s"] = case.good_requests_per_s
    rates["prefill_tokens_per_s"] = (
        lengths.p50 / first.p50 if first and first.p50 and lengths else None
    )
    rates["decode_tokens_per_s"] = 1 / each.p50 if each and each.p50 else None
    rates["failed_requests"] = case.failed_count
    limits = ", ".join(f"{name} {units.duration(s)}" for name, s in sorted(goodput_s.items()))
    for name, value in rates.items():
        figure = common._replace(metric=f"llm_{name}", value=value)
        if name == "good_requests_per_s" and value is not None:
            yield figure._replace(conditions=(("goodput's limits", limits),))
        elif value is not None:
            yield figure if name in compared else figure._replace(noise=None)


def _latencies(case: LlmCase, common: Figure, delay_s: float) -> Iterator[Figure]:
    for name, spread, jitter_s in (
        ("first_token", case.first_token_s, delay_s),
        ("output_token", case.output_token_s, delay_s / max(1, case.asked_output_tokens)),
        ("end_to_end", case.end_to_end_s, delay_s),
    ):
        if spread is None:
            continue
        median = common._replace(metric=f"llm_{name}_p50_s", value=spread.p50, resolution=jitter_s)
        is_loose = name == "end_to_end" and not case.forces_length  # any length takes any time
        yield median.as_tail(jitter_s) if is_loose else median
        for cut, value in (("p90", spread.p90), ("p99", spread.p99)):
            if value:
                tail = common._replace(metric=f"llm_{name}_{cut}_s", value=value)
                yield tail.as_tail(5 * jitter_s)
