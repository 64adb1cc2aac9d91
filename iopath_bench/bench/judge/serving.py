"""What qualifies a server's figures."""

from collections.abc import Iterator, Sequence
from statistics import median

from iopath_bench.bench.judge.serving_client import client_limit, client_strain
from iopath_bench.bench.record.llm import FailureKind, LlmCase
from iopath_bench.bench.settings import LlmSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status

_Remark = tuple[str, Status, str, str]
_REMEDIES: dict[FailureKind, str] = {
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


def serving_findings(cases: Sequence[LlmCase], settings: LlmSettings) -> Iterator[Finding]:
    for case in cases:
        for name, status, message, fix in _remarks(case, settings):
            yield Finding(
                id=f"llm.{name}",
                status=status,
                subject=case.load,
                message=message,
                fix=fix,
                advisory=status == "pass",
            )
    ran = sum(case.has_run for case in cases)
    message = f"{ran} of {units.count(len(cases), 'load')} had answers."
    yield Finding(
        id="llm.measured", status="pass" if ran else "unknown", subject="llm", message=message
    )


def _remarks(case: LlmCase, settings: LlmSettings) -> Iterator[_Remark]:
    failed, sent = sum(one.count for one in case.failures), len(case.requests)
    status: Status = "fail" if failed >= settings.fail_error_fraction * sent else "warn"
    for one in case.failures:
        message = f"{one.count} of {units.count(sent, 'request')}, {one.kind}: {one.example}."
        is_unjudged = not case.has_run or one.kind == "client"
        yield one.kind, "unknown" if is_unjudged else status, message, _REMEDIES[one.kind]
    if case.unfinished_count:
        message = (
            f"{units.count(case.unfinished_count, 'request')} had not ended, and went uncounted."
        )
        yield "unfinished", "warn", message, "slow ones are the likeliest, so allow more time."
    if case.has_run:
        yield from _on_the_load(case, settings)
        yield from _on_the_tokens(case, settings)


def _on_the_load(case: LlmCase, settings: LlmSettings) -> Iterator[_Remark]:
    if reason := client_limit(case):
        message = f"the client was a limit, so the server may be faster: {reason}."
        fix = "lower the load, or run iopath on an idle, faster core."
        yield "client-limited", "unknown", message, fix
    elif reason := client_strain(case):
        message = f"the client may have added to these times: {reason}."
        fix = "for closer figures, run iopath on an idle core, with more --requests."
        yield "client-limited", "warn", message, fix
    if (case.cached_fraction or 0) >= _CACHED_FRACTION:
        message = (
            f"the prefix cache held {units.percent(case.cached_fraction or 0)} of the prompts."
        )
        yield "prefix-cache", "warn", message, "first tokens came too soon: leave out --seed."
    elif case.cached_fraction is None and settings.seed is not None:
        message = "--seed repeats the prompts, and the server does not say if it had them cached."
        fix = (
            "leave out --seed, or start vLLM with --enable-prompt-tokens-details, "
            "or SGLang with --enable-cache-report."
        )
        yield "prefix-cache-unknown", "warn", message, fix
    sent = len(case.requests)
    if case.concurrency and sent + case.unfinished_count < case.concurrency:
        message = f"only {units.count(sent, 'request')} went at once."
        yield "few-requests", "warn", message, "give more --requests than the concurrency."


def _on_the_tokens(case: LlmCase, settings: LlmSettings) -> Iterator[_Remark]:
    sound = (one for one in case.requests if one.arrivals and not one.failure)
    each = median((one.streamed_tokens or one.chunks) / one.arrivals for one in sound)
    if each >= _BUNCHED_TOKENS:
        message = (
            f"tokens came {units.number(each)} at a time, so their timings are not the model's own."
        )
        yield "bunched", "warn", message, "look for a proxy that buffers, or for hidden reasoning."
    if case.token_source == "chunks":
        message = "the server did not count its tokens, and a chunk can hold several."
        yield (
            "no-usage",
            "warn",
            message,
            "for tokens/s, it must honour stream_options.include_usage.",
        )
    elif (
        case.output_tokens and case.output_tokens.mean < _SHORT_FRACTION * case.asked_output_tokens
    ):
        tokens = units.number(case.output_tokens.mean)
        message = f"answers had {tokens} tokens, not {case.asked_output_tokens}."
        yield "short-answers", "warn", message, "the server does not honour ignore_eos."
    if settings.goodput_s and case.good_requests_per_s is None:
        message = "goodput is unknown, as the time for each output token could not be measured."
        yield "goodput-unknown", "unknown", message, "leave tpot out of --goodput."
