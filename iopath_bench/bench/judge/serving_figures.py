"""A server's figures, from the requests that succeeded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median, quantiles

from msgspec.structs import replace

from iopath_bench.bench.judge.serving_client import client_limit
from iopath_bench.bench.record.llm import FailureKind, Failures, LlmCase, Request, Spread
from iopath_bench.bench.settings import LlmSettings

_NEAR_THE_BEST = 0.9


def with_figures(cases: Sequence[LlmCase], settings: LlmSettings) -> list[LlmCase]:
    rated = [_rated(case, settings) for case in cases]
    knee = find_knee(rated)
    return [replace(case, is_knee=case is knee) for case in rated]


def find_knee(cases: Sequence[LlmCase]) -> LlmCase | None:
    """The least concurrency that comes near the best rate. `None` while more still helps."""
    sound = (c for c in cases if c.has_run and not (c.failures or c.is_client_limited))
    closed = sorted((c for c in sound if c.concurrency), key=lambda case: case.concurrency or 0)
    has_tokens = all(case.output_tokens_per_s for case in closed)
    rates = [(c.output_tokens_per_s if has_tokens else c.requests_per_s) or 0 for c in closed]
    pairs = zip(closed[:-1], rates, strict=False)
    return next((case for case, rate in pairs if rate >= _NEAR_THE_BEST * max(rates)), None)


def _rated(case: LlmCase, settings: LlmSettings) -> LlmCase:
    sound = [request for request in case.requests if request.failure is None]
    case = replace(case, completed_count=len(sound), failures=_failures(case.requests))
    if not (sound and case.duration_s):
        return replace(case, error=case.error or "no request succeeded.")
    good = _good_count(sound, settings)
    is_counted = all(request.output_tokens for request in sound)
    tokens_per_s = sum(request.output_tokens or 0 for request in sound) / case.duration_s
    chunks_per_s = sum(request.chunks for request in sound) / case.duration_s
    told = [one for one in sound if one.cached_tokens is not None and one.input_tokens]
    template = case.template_tokens or 0  # every prompt begins with some of it
    cached = sum(max(0, (one.cached_tokens or 0) - template) for one in told)
    case = replace(
        case,
        first_token_s=_spread(request.first_token_s for request in sound),
        output_token_s=_spread(request.output_token_s for request in sound),
        end_to_end_s=_spread(request.end_s for request in sound),
        input_tokens=_spread(request.input_tokens for request in sound),
        output_tokens=_spread(request.output_tokens for request in sound),
        token_source="usage" if is_counted else "chunks",
        output_tokens_per_s=tokens_per_s if is_counted else None,
        output_chunks_per_s=None if is_counted else chunks_per_s,
        requests_per_s=len(sound) / case.duration_s,
        good_requests_per_s=None if good is None else good / case.duration_s,
        mean_concurrency=sum(one.end_s - one.lag_s for one in case.requests) / case.duration_s,
        cached_fraction=cached / sum(one.input_tokens or 0 for one in told) if told else None,
    )
    return replace(case, is_client_limited=client_limit(case) is not None)


def _failures(requests: Iterable[Request]) -> tuple[Failures, ...]:
    messages: dict[FailureKind, list[str]] = defaultdict(list)
    for request in requests:
        if request.failure:
            messages[request.failure].append(request.message or "")
    return tuple(Failures(kind=kind, count=len(m), example=m[0]) for kind, m in messages.items())


def _good_count(requests: Sequence[Request], settings: LlmSettings) -> int | None:
    """A pace that was not measured meets no limit. An answer of one token has none to meet."""
    unpaced = (one for one in requests if one.output_token_s is None and one.streamed_tokens != 1)
    if not settings.goodput_s or ("tpot" in settings.goodput_s and any(unpaced)):
        return None
    return sum(_meets(request, settings) for request in requests)


def _meets(request: Request, settings: LlmSettings) -> bool:
    times_s = {"ttft": request.first_token_s, "tpot": request.output_token_s, "e2e": request.end_s}
    return all((times_s[name] or 0) <= limit_s for name, limit_s in settings.goodput_s.items())


def _spread(values: Iterable[float | None]) -> Spread | None:
    known = [float(value) for value in values if value is not None]
    if not known:
        return None
    cuts = quantiles(known, n=100, method="inclusive") if len(known) >= 10 else None
    return Spread(
        mean=fmean(known),
        p50=median(known),
        p90=cuts[89] if cuts else None,
        p99=cuts[98] if cuts and len(known) >= 100 else None,
    )
