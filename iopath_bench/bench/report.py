"""The view of a benchmark: each kind's own, under one headline."""

from collections.abc import Iterator

from iopath_bench.bench.kind import by_kind
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.models import AccuracyCase, ModelCase
from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.core.redaction import origin
from iopath_bench.report.findings import findings_view, unfinished_headline
from iopath_bench.report.view import Block, Facts, Heading, Headline

TALLIES = ("bench.measured", "ops.measured", "llm.measured")


def record_view(record: Record) -> Iterator[Block]:
    if record.complete:
        kinds = by_kind(record.benchmarks).items()
        text = next((kind.headline(own) for kind, own in kinds if kind.headline), tally(record))
        yield Headline(record.status, record.status.upper(), f"{text}.")
    else:
        yield unfinished_headline(record)
    yield from resume_hint(record)
    yield from cases_view(record)
    yield from findings_view(record, already_shown=TALLIES)


def tally(record: Record) -> str:
    cases, cpu = record.benchmarks, (record.machine and record.machine.cpu_model) or "the CPU"
    ran = [case for case in cases if case.has_run]
    names = (origin(c.base_url) if isinstance(c, LlmCase) else c.device_name or cpu for c in ran)
    places = units.series(list(dict.fromkeys(names)))
    text = f"{len(ran)} of {units.count(len(cases), 'case')} ran" + f" on {places}" * bool(ran)
    unscored = sum(isinstance(case, AccuracyCase) and not case.scores for case in ran)
    return text + f", and {unscored} could not be scored" * bool(unscored)


def resume_hint(record: Record) -> Iterator[Block]:
    has_begun = any(isinstance(case, ModelCase) and case.attempts for case in record.benchmarks)
    if has_begun and not record.complete:
        yield Facts([("Next", "run the same command with --resume and this record's file.")])


def cases_view(record: Record) -> Iterator[Block]:
    for kind, cases in by_kind(record.benchmarks).items():
        yield Heading(kind.title)
        yield from kind.view(cases)
        skipped = (one.skipped for one in cases if one.skipped and not one.is_out_of_memory)
        if rows := [("Skipped", reason) for reason in dict.fromkeys(skipped)]:
            yield Facts(rows)
