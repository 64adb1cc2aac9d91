"""A server's rates and latencies, for each load."""

from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.tables import column, table
from iopath_bench.core import units
from iopath_bench.core.redaction import origin
from iopath_bench.report.view import Block, Facts

_TOTALS = {
    "tokens/s": column("output_tokens_per_s"),
    "chunks/s": column("output_chunks_per_s"),
    "requests/min": column("requests_per_s", lambda rate: units.number(60 * rate)),
    "good/min": column("good_requests_per_s", lambda rate: units.number(60 * rate)),
    "done": column("completed_count"),
    "failed": column("failed_count"),
}
_LATENCIES = {"TTFT": "first_token_s", "TPOT": "output_token_s", "end to end": "end_to_end_s"}
_CUTS = {name: column(name, units.duration) for name in ("mean", "p50", "p90", "p99")}


def headline(cases: Sequence[LlmCase]) -> str:
    best = max(cases, key=lambda case: (case.output_tokens_per_s or 0, case.requests_per_s or 0))
    if not (best.requests_per_s and best.first_token_s):
        return f"no request to {origin(best.base_url)} succeeded"
    rate = units.number(best.output_tokens_per_s or best.output_chunks_per_s or 0)
    unit = "chunks/s" if best.token_source == "chunks" else "tokens/s"
    first = units.duration(best.first_token_s.p50)
    text = f"{best.model} gives {rate} {unit}, with a time to first token of {first}"
    if best.is_client_limited:
        text = f"the client was a limit, so the server's speed is unknown. To this client, {text}"
    if best.concurrency is None:
        return f"{text} (open loop, {best.load})"
    return f"{text} (closed loop, {best.load}: it hides the queueing that --rate shows)"


def view(cases: Sequence[LlmCase]) -> Iterator[Block]:
    knee = "← knee: more only adds latency"
    yield table("load", [(case.load, case, knee * case.is_knee) for case in cases], _TOTALS)
    if rows := [
        (f"{case.load}, {name}", spread, "")
        for case in cases
        for name, field in _LATENCIES.items()
        if (spread := getattr(case, field))
    ]:
        yield table("latency", rows, _CUTS)
    yield Facts(list(_notes(cases)))


def _notes(cases: Sequence[LlmCase]) -> Iterator[tuple[str, str]]:
    yield "Model", f"{cases[0].model} at {origin(cases[0].base_url)}"
    case = next((case for case in reversed(cases) if case.has_run), None)
    if case is None:
        return
    if case.output_tokens and case.token_source == "usage":
        tokens_in = units.number(case.input_tokens.mean) if case.input_tokens else "unknown"
        tokens_out = units.number(case.output_tokens.mean)
        yield "Tokens", f"{tokens_in} in and {tokens_out} out, as the server counts"
    cached = case.cached_fraction
    yield "Cached", "the server does not say" if cached is None else f"{cached:.0%} of the prompts"
    if sum(bool(one.concurrency) for one in cases) > 1 and not any(one.is_knee for one in cases):
        is_cut_short = any(one.is_client_limited or one.failures for one in cases)
        yield "Knee", "not found" if is_cut_short else "not reached: more concurrency still helped"
    if case.client and case.mean_concurrency:
        used, at_once = units.percent(case.client.cpu_fraction), units.number(case.mean_concurrency)
        yield "Client", f"{used} of a core, with {at_once} in flight on average, at {case.load}"
    yield "TTFT", "time to first token"
    yield "TPOT", "time per output token: (last token - first token) / (tokens - 1)"
