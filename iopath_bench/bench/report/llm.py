from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.core import units
from iopath_bench.core.redaction import origin
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Block, Facts, Table

TITLE = "Serving"


def headline(cases: Sequence[LlmCase]) -> str:
    best = max(cases, key=lambda case: (case.output_tokens_per_s or 0, case.requests_per_s or 0))
    if not (best.requests_per_s and best.first_token_s):
        return f"no request to {origin(best.base_url)} succeeded"
    rate = (
        f"{units.number(best.output_tokens_per_s or best.output_chunks_per_s or 0)} {_unit(best)}"
    )
    first = units.duration(best.first_token_s.p50)
    text = f"{best.model} gives {rate}, and a first token in {first}"
    if best.is_client_limited:
        text = f"the client was a limit, so the server's speed is unknown. To this client, {text}"
    if best.concurrency is None:
        return f"{text} (open loop, {best.load})"
    return f"{text} (closed loop, {best.load}: it hides the queueing that --rate shows)"


def _unit(case: LlmCase) -> str:
    return "chunks/s" if case.token_source == "chunks" else "tokens/s"


def view(cases: Sequence[LlmCase]) -> Iterator[Block]:
    has_limits = any(case.good_requests_per_s is not None for case in cases)
    rates = sorted({_unit(case) for case in cases if case.has_run}, reverse=True) or ["tokens/s"]
    header = ["load", *rates, "requests/min", *["good/min"] * has_limits, "done", "failed", ""]
    yield Table(header, [_totals(case, rates, has_limits) for case in cases], text_columns=1)
    rows = [
        [
            f"{case.load}, {name}",
            *(or_dash(units.duration, s) for s in (t.mean, t.p50, t.p90, t.p99)),
        ]
        for case in cases
        for name, t in (
            ("first token", case.first_token_s),
            ("each later token", case.output_token_s),
            ("end to end", case.end_to_end_s),
        )
        if t
    ]
    if rows:
        yield Table(["time for", "mean", "p50", "p90", "p99"], rows)
    yield Facts(list(_notes(cases)))


def _totals(case: LlmCase, rates: list[str], has_limits: bool) -> list[str]:
    def each_minute(per_s: float | None) -> str:
        return or_dash(lambda rate: units.number(60 * rate), per_s)

    rate = case.output_tokens_per_s or case.output_chunks_per_s
    return [
        case.load,
        *(or_dash(units.number, rate if unit == _unit(case) else None) for unit in rates),
        each_minute(case.requests_per_s),
        *[each_minute(case.good_requests_per_s)] * has_limits,
        or_dash(units.number, case.completed_count),
        units.number(sum(one.count for one in case.failures)),
        "← knee: more adds only waiting" if case.is_knee else "",
    ]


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
        yield "Knee", "not found" if is_cut_short else "not reached: more at once still helped"
    if case.client and case.mean_concurrency:
        used, at_once = units.percent(case.client.cpu_fraction), units.number(case.mean_concurrency)
        yield "Client", f"{used} of a core, with {at_once} in flight on average, at {case.load}"
    yield "Method", "each later token = (last token - first token) / (tokens - 1)"
