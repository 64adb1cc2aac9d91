"""What has no rate to fall: a failure that is new, lost hardware, and what was not checked."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from iopath_bench.bench.record.llm import FailureKind, LlmCase
from iopath_bench.compare.identity import origin_of
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.traits import less_of, traits_of

FAILED_REQUESTS = frozenset(f"llm.{kind}" for kind in get_args(FailureKind))
# These are told from the measurements themselves, with more to say.
_TOLD_APART = (*FAILED_REQUESTS, "llm.client-limited", "feed.starvation", "feed.cause", "run.")
_Trouble = tuple[str, str, Status]
# Older records leave this unsaid. A GPU that is gone shows as lost hardware, or a dropped check.
_NO_GPU: _Trouble = ("node.no-gpu", "GPUs", "unknown")


def finding(name: str, status: Status, subject: str, text: str, fix: str | None = None) -> Finding:
    return Finding(id=f"compare.{name}", status=status, subject=subject, message=text, fix=fix)


def failure_findings(old: Sequence[Record], new: Sequence[Record]) -> list[Finding]:
    """Every record counts, and not only a side's latest. Each subject is named once."""
    found = [
        *_failed_requests(old, new),
        *_stopped_cases(old, new),
        *_new_troubles(old, new),
        *_now_starved(old, new),
        *_lost_hardware(old, new),
        *_unfinished(old, new),
        *_dropped_checks(old, new),
    ]
    stopped = {one.subject for one in found if one.id == "compare.case-stopped"}
    said = (one for one in found if one.subject not in stopped or one.id != "compare.not-run")
    return list(dict.fromkeys(said))


def troubles_of(record: Record) -> list[Finding]:
    """Its findings that count and are no pass, and the crash of a job that it watched."""
    troubles = [one for one in record.findings if one.status != "pass" and not one.advisory]
    if isinstance(record.feed, JobFeed) and (code := record.feed.exit_code):
        text = f"it exited with code {code}." if code > 0 else f"it was ended by signal {-code}."
        troubles.append(Finding(id="job.failed", status="fail", subject="the job", message=text))
    return troubles


def _new_troubles(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """New, or in more of a command's runs than before."""
    before, after = _shares(old), _shares(new)
    for key, one in {key: one for record in new for key, one in _grave(record).items()}.items():
        if after[key] > before.get(key, 0):
            name = "new-failure" if one.status == "fail" else "not-run"
            yield finding(name, one.status, one.subject, one.message, one.fix)
        else:
            yield finding("old-trouble", "warn", one.subject, f"as before: {one.message}")


def _grave(record: Record) -> dict[_Trouble, Finding]:
    own = (one for one in troubles_of(record) if not one.id.startswith(_TOLD_APART))
    found = {(one.id, one.subject, one.status): one for one in own if one.status != "warn"}
    return {key: one for key, one in found.items() if key != _NO_GPU}


def _shares(records: Sequence[Record]) -> dict[_Trouble, float]:
    runs = Counter(record.command for record in records)
    counts = Counter((record.command, key) for record in records for key in _grave(record))
    return {key: count / runs[command] for (command, key), count in sorted(counts.items())}


def _stopped_cases(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """A crash or running out of memory is a regression. Any other skip leaves the case unjudged."""
    earlier = [(case.subject, case.has_run) for record in old for case in record.benchmarks]
    always_ran = {name for name, _ in earlier} - {name for name, ran in earlier if not ran}
    for case in (one for record in new for one in record.benchmarks):
        if (reason := case.error or case.skipped) and case.subject in always_ran:
            status: Status = "fail" if case.error or case.is_out_of_memory else "unknown"
            message = f"it ran before, and now does not: {reason}"
            yield finding("case-stopped", status, case.subject, message)


def _failed_requests(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    def loads(records: Sequence[Record]) -> list[LlmCase]:
        return [one for record in records for one in record.benchmarks if isinstance(one, LlmCase)]

    def counts(cases: list[LlmCase]) -> tuple[int, int]:
        failed = sum(one.count for case in cases for one in case.failures)
        return failed, failed + sum(case.completed_count or 0 for case in cases)

    for label in dict.fromkeys(case.label for case in loads(new)):
        before, after = ([c for c in loads(side) if c.label == label] for side in (old, new))
        (failed_before, sent_before), (failed, sent) = counts(before), counts(after)
        if any(case.is_client_limited for case in before + after):
            message = "the client limited a run, so the server's own speed was not compared."
            yield finding("not-run", "unknown", label, message)
        if failed > math.ceil(failed_before * sent / max(1, sent_before)):
            first = next(one for case in after for one in case.failures)
            message = (
                f"{failed} of {units.count(sent, 'request')} failed, against {failed_before} of "
                f"{sent_before} before. One was {first.kind}: {first.example}."
            )
            yield finding("new-failure", "fail", label, message)


def _now_starved(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """From fed to failing. Near a threshold, or under a faster GPU, the delivered rate decides."""

    def verdicts(records: Sequence[Record]) -> list[Finding]:
        return [one for record in records for one in record.findings if one.id == "feed.starvation"]

    def rates(records: Sequence[Record]) -> list[float]:
        return [one.feed.delivered_samples_per_s or 0 for one in records if one.feed]

    was_fed = {one.status for one in verdicts(old)} == {"pass"}
    if was_fed and min(rates(new), default=0) <= min(rates(old), default=0):
        for one in verdicts(new):
            if one.status == "fail" and not one.advisory:
                yield finding("new-failure", "fail", one.subject, f"it was fed. Now {one.message}")


def _lost_hardware(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """Saved output names no machine, and is taken to be of one."""
    earlier = [(origin_of(record), traits_of(record)) for record in old]
    for record in new:
        origin, now = origin_of(record), traits_of(record)
        its_own = [traits for other, traits in earlier if other.is_the_same_machine(origin)]
        then = {name: trait for traits in its_own for name, trait in traits.items()}
        for name in less_of(now, then):
            message = f"{now[name].text}, where this host had {then[name].text}."
            yield finding("new-failure", "fail", name, message)


def _unfinished(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """Among finished repeats, an unfinished old run takes nothing from the baseline."""
    finished = {record.command for record in old if record.complete}
    for side, records in (("old", old), ("new", new)):
        for record in (one for one in records if not one.complete):
            stop = next((one.message for one in record.findings if one.id.startswith("run.")), "")
            is_spare = side == "old" and record.command in finished
            yield finding(
                "unfinished",
                "warn" if is_spare else "unknown",
                f"the {side} run",
                f"it did not finish: {stop or 'it was still going when it was saved.'}",
                "run it again.",
            )


def _dropped_checks(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """One that tried and could not has a finding of its own."""
    checks = [check for record in new for check in record.checks]
    ran = {check.name for record in old for check in record.checks if check.outcome == "ran"}
    dropped = ran - {check.name for check in checks if check.outcome in ("ran", "not-run")}
    for check in (one for one in checks if one.name in dropped):
        message = f"it was checked before, and not now: {check.summary}"
        yield finding("not-run", "unknown", check.name, message)
