"""What has no rate to fall: a failure that is new, lost hardware, and what was not checked."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.compare.runs import FAILED_REQUESTS, SavedRun
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.record import Record
from iopath_bench.traits import less_of

# These are told from the measurements themselves, with more to say.
_TOLD_APART = (*FAILED_REQUESTS, "llm.client-limited", "feed.starvation", "feed.cause", "run.")
_Trouble = tuple[str, str, Status]
# Older records leave this unsaid. A GPU that is gone shows as lost hardware, or a dropped check.
_NO_GPU: _Trouble = ("node.no-gpu", "GPUs", "unknown")


class Runs(NamedTuple):
    """One side of a comparison: each run once, with the latest last."""

    source: str
    records: Sequence[Record]
    runs: Sequence[SavedRun]


def failure_findings(old: Runs, new: Runs) -> list[Finding]:
    """Every record counts, and not only a side's latest. Each subject is named once."""
    found = [
        *_failed_requests(old.records, new.records),
        *_stopped_cases(old.records, new.records),
        *_new_troubles(old, new),
        *_now_starved(old.records, new.records),
        *_lost_hardware(old.runs, new.runs),
        *_unfinished(old, new),
        *_dropped_checks(old.records, new.records),
    ]
    stopped = {one.subject for one in found if one.id == "compare.case-stopped"}
    said = (one for one in found if one.subject not in stopped or one.id != "compare.not-run")
    return list(dict.fromkeys(said))


def _new_troubles(old: Runs, new: Runs) -> Iterator[Finding]:
    """New, or in more of a command's runs than before."""
    before, after = _shares(old), _shares(new)
    for key, one in {key: one for run in new.runs for key, one in _grave(run).items()}.items():
        if after[key] > before.get(key, 0):
            name = "compare.new-failure" if one.status == "fail" else "compare.not-run"
            yield Finding(name, one.status, one.subject, one.message, one.fix)
        else:
            yield Finding("compare.old-trouble", "warn", one.subject, f"as before: {one.message}")


def _grave(run: SavedRun) -> dict[_Trouble, Finding]:
    own = (
        one for one in run.troubles if one.status != "warn" and not one.id.startswith(_TOLD_APART)
    )
    return {key: one for one in own if (key := (one.id, one.subject, one.status)) != _NO_GPU}


def _shares(side: Runs) -> dict[_Trouble, float]:
    commands = [record.command for record in side.records]
    pairs = zip(commands, side.runs, strict=True)
    counts = Counter((command, key) for command, run in pairs for key in _grave(run))
    return {
        key: count / commands.count(command) for (command, key), count in sorted(counts.items())
    }


def _stopped_cases(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """A crash or running out of memory is a regression. Any other skip leaves the case unjudged."""
    earlier = [(case.subject, case.has_run) for record in old for case in record.benchmarks]
    always_ran = {name for name, _ in earlier} - {name for name, ran in earlier if not ran}
    for case in (one for record in new for one in record.benchmarks):
        if (reason := case.error or case.skipped) and case.subject in always_ran:
            status: Status = "fail" if case.error or case.is_out_of_memory else "unknown"
            message = f"it ran before, and now does not: {reason}"
            yield Finding("compare.case-stopped", status, case.subject, message)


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
            yield Finding("compare.not-run", "unknown", label, message)
        if failed > math.ceil(failed_before * sent / max(1, sent_before)):
            first = next(one for case in after for one in case.failures)
            message = (
                f"{failed} of {units.count(sent, 'request')} failed, against {failed_before} of "
                f"{sent_before} before. One was {first.kind}: {first.example}."
            )
            yield Finding("compare.new-failure", "fail", label, message)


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
                message = f"it was fed before. Now {one.message}"
                yield Finding("compare.new-failure", "fail", one.subject, message)


def _lost_hardware(old: Sequence[SavedRun], new: Sequence[SavedRun]) -> Iterator[Finding]:
    """A container has a new host name each time, and its host's other ids."""

    def are_of_one_machine(*runs: SavedRun) -> bool:
        earlier, later = sorted(runs, key=lambda run: run.start_s)
        return bool(earlier.ids & later.ids) and not earlier.is_another_machine(later)

    for run in new:
        its_own, now = (one for one in old if are_of_one_machine(one, run)), run.traits
        then = {name: trait for one in its_own for name, trait in one.traits.items()}
        for name in less_of(now, then):
            message = f"{now[name].text}, where this host had {then[name].text}."
            yield Finding("compare.new-failure", "fail", name, message)


def _unfinished(old: Runs, new: Runs) -> Iterator[Finding]:
    """Among finished repeats, an unfinished old run takes nothing from the baseline."""
    finished = {record.command for record in old.records if record.complete}
    for side, (_, records, runs) in (("old", old), ("new", new)):
        for record, run in (one for one in zip(records, runs, strict=True) if not one[0].complete):
            stop = next(one for one in run.troubles if one.id.startswith("run."))
            status: Status = "warn" if side == "old" and record.command in finished else "unknown"
            message = f"it did not finish: {stop.message}"
            yield Finding("compare.unfinished", status, f"the {side} run", message, "run it again.")


def _dropped_checks(old: Sequence[Record], new: Sequence[Record]) -> Iterator[Finding]:
    """One that tried and could not has a finding of its own."""
    checks = [check for record in new for check in record.checks]
    ran = {check.name for record in old for check in record.checks if check.outcome == "ran"}
    dropped = ran - {check.name for check in checks if check.outcome in ("ran", "not-run")}
    for check in (one for one in checks if one.name in dropped):
        message = f"it was checked before, and not now: {check.summary}"
        yield Finding("compare.not-run", "unknown", check.name, message)
