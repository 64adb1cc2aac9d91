"""The view of a benchmark. Each kind of case has a module here, with `view(cases)`."""

from collections.abc import Iterator
from importlib import import_module

from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.models import AccuracyCase, ModelCase
from iopath_bench.bench.report import llm
from iopath_bench.bench.report.tables import conditions_table
from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.core.redaction import origin
from iopath_bench.report.findings import findings_view, unfinished_headline
from iopath_bench.report.view import Block, Facts, Heading, Headline

TALLIES = ("bench.measured", "ops.measured", "llm.measured")


def record_view(record: Record) -> Iterator[Block]:
    if record.complete:
        yield Headline(record.status, record.status.upper(), f"{_headline(record)}.")
    else:
        yield unfinished_headline(record)
    yield from resume_hint(record)
    yield from cases_view(record)
    yield from findings_view(record, already_shown=TALLIES)


def _headline(record: Record) -> str:
    served = [case for case in record.benchmarks if isinstance(case, LlmCase)]
    return llm.headline(served) if served else tally(record)


def tally(record: Record) -> str:
    cases, machine = record.benchmarks, record.machine
    ran = [case for case in cases if case.has_run]
    cpu = (machine and machine.cpu_model) or "the CPU"
    names = (
        origin(case.base_url) if isinstance(case, LlmCase) else case.device_name or cpu
        for case in ran
    )
    places = units.series(list(dict.fromkeys(names)))
    text = f"{len(ran)} of {units.count(len(cases), 'case')} ran" + f" on {places}" * bool(ran)
    unscored = sum(isinstance(case, AccuracyCase) and not case.scores for case in ran)
    return text + f", and {unscored} could not be scored" * bool(unscored)


def resume_hint(record: Record) -> Iterator[Block]:
    if not record.complete and any(
        isinstance(c, ModelCase) and c.attempts for c in record.benchmarks
    ):
        yield Facts([("Next", "run the same command with --resume and this record's file.")])


def cases_view(record: Record) -> Iterator[Block]:
    for kind in dict.fromkeys(case.kind for case in record.benchmarks):
        cases = [case for case in record.benchmarks if case.kind == kind]
        module = import_module(f"{__name__}.{kind.replace('-', '_')}")
        yield Heading(module.TITLE)
        yield from module.view(cases)
        yield from conditions_table([one for one in cases if isinstance(one, ModelCase)])
        reasons = dict.fromkeys(
            one.skipped for one in cases if one.skipped and not one.is_out_of_memory
        )
        if reasons:
            yield Facts([("Skipped", reason) for reason in reasons])
