"""What qualifies a server's figures."""

from collections.abc import Iterator, Sequence
from statistics import median

from iopath_bench.bench.judge import tally
from iopath_bench.bench.kinds.llm.judge import client_limit, client_strain
from iopath_bench.bench.record.llm import FailureKind, LlmCase
from iopath_bench.bench.settings import BenchSettings, LlmSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status

_FIXES: dict[FailureKind, str] = {
    "refused": "check the address, and that the server is up.",
    "unauthorised": "set OPENAI_API_KEY to the server's key.",
    "rate-limited": "lower the load, or raise the server's limit.",
    "rejected": "check --model, that the address ends in /v1, and the server's context length.",
    "server-error": "see the server's log.",
    "stalled": "the server is overloaded or hung; if it is only slow, raise --stall-timeout.",
    "cut": "look for a crash of the server, or a proxy's time limit.",
    "malformed": "check that this is a chat API like OpenAI's, and that it streams.",
    "empty": "the model stopped at once, or hidden reasoning used up --output-tokens.",
    "client": "raise this machine's `ulimit -n`, or lower the load.",
}
_BUNCHED_TOKENS = 16  # more than speculative decoding gives
_CACHED_FRACTION, _SHORT_FRACTION = 0.1, 0.9


def summary(cases: Sequence[LlmCase], _settings: BenchSettings) -> list[Finding]:
    return [tally("llm.measured", "llm", cases)] if cases else []


def findings(case: LlmCase, settings: BenchSettings) -> Iterator[Finding]:
    sent = len(case.requests)
    is_many = case.failed_count >= settings.llm.fail_error_fraction * sent
    for one in case.failures:
        message = f"{one.count} of {units.count(sent, 'request')}, {one.kind}: {one.example}."
        is_unjudged = not case.has_run or one.kind == "client"
        status: Status = "unknown" if is_unjudged else "fail" if is_many else "warn"
        yield Finding(f"llm.{one.kind}", status, case.load, message, _FIXES[one.kind])
    if count := case.unfinished_count:
        message = f"{units.count(count, 'request')} had not ended in time, and went uncounted."
        fix = "slow ones are the likeliest, so allow more time."
        yield Finding("llm.unfinished", "warn", case.load, message, fix)
    if case.has_run:
        yield from _on_the_load(case, settings.llm)
        yield from _on_the_tokens(case, settings.llm)


def _on_the_load(case: LlmCase, settings: LlmSettings) -> Iterator[Finding]:
    if reason := client_limit(case):
        message = f"the client was a limit, so the server may be faster: {reason}."
        fix = "lower the load, or run iopath on an idle, faster core."
        yield Finding("llm.client-limited", "unknown", case.load, message, fix)
    elif reason := client_strain(case):
        message = f"the client may have added to these times: {reason}."
        fix = "for closer figures, run iopath on an idle core, with more --requests."
        yield Finding("llm.client-limited", "warn", case.load, message, fix)
    if (cached := case.cached_fraction or 0) >= _CACHED_FRACTION:
        message = f"the prefix cache held {units.percent(cached)} of the prompts."
        fix = "the time to first token reads low: leave out --seed."
        yield Finding("llm.prefix-cache", "warn", case.load, message, fix)
    elif case.cached_fraction is None and settings.seed is not None:
        message = "--seed repeats the prompts, and the server does not say if it had them cached."
        fix = (
            "leave out --seed, or start vLLM with --enable-prompt-tokens-details, "
            "or SGLang with --enable-cache-report."
        )
        yield Finding("llm.prefix-cache-unknown", "warn", case.load, message, fix)
    if len(case.requests) + case.unfinished_count < (case.concurrency or 0):
        message = f"only {units.count(len(case.requests), 'request')} ran concurrently."
        fix = "give more --requests than the concurrency."
        yield Finding("llm.few-requests", "warn", case.load, message, fix)


def _on_the_tokens(case: LlmCase, settings: LlmSettings) -> Iterator[Finding]:
    answered = (one for one in case.requests if one.arrivals and not one.failure)
    each = median((one.streamed_tokens or one.chunks) / one.arrivals for one in answered)
    if each >= _BUNCHED_TOKENS:
        message = (
            f"tokens came {units.number(each)} at a time, so their timings are not the model's."
        )
        fix = "look for a proxy that buffers, or for hidden reasoning."
        yield Finding("llm.bunched", "warn", case.load, message, fix)
    lengths, asked = case.output_tokens, case.asked_output_tokens
    if case.token_source == "chunks":
        message = "the server did not count its tokens, and a chunk can hold several."
        fix = "for tokens/s, it must honour stream_options.include_usage."
        yield Finding("llm.no-usage", "warn", case.load, message, fix)
    elif lengths and lengths.mean < _SHORT_FRACTION * asked:
        message = f"answers had {units.number(lengths.mean)} tokens, not {asked}."
        fix = "the server does not honour ignore_eos."
        yield Finding("llm.short-answers", "warn", case.load, message, fix)
    if settings.goodput_s and case.good_requests_per_s is None:
        message = "goodput is unknown, as the time per output token could not be measured."
        fix = "leave tpot out of --goodput."
        yield Finding("llm.goodput-unknown", "unknown", case.load, message, fix)
