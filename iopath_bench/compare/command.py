from pathlib import Path

from iopath_bench.compare.judge.failures import Runs
from iopath_bench.compare.judge.verdict import judge_comparison
from iopath_bench.compare.runs import SavedRun, run_of
from iopath_bench.compare.settings import CompareOptions
from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import load_record, record_files
from iopath_bench.core.textfile import display_name
from iopath_bench.system.run import recording


@entry_point
def compare(options: CompareOptions) -> Record:
    """Is `new` as good as `old`? Each is a record, its file, or a folder of repeated runs."""
    old, new = _runs(options.old, "old"), _runs(options.new, "new")
    settings = options.profile.compare
    source = f"{old.source} and {new.source}"
    with recording("compare", settings, options.listener, source=source) as run:
        run.record.comparison, findings = judge_comparison(old, new, settings)
        run.add(findings)
    return run.record


def _runs(side: str | Path | Record, name: str) -> Runs:
    """Each run once, however often it was copied. The latest comes last."""
    if isinstance(side, Record):
        return Runs(name, [side], [run_of(side, name)])
    distinct = {read[1].key: read for read in map(read_run, record_files([side])) if read}
    if not distinct:
        message = f"{display_name(side)} holds only a result of `compare` or `fleet`."
        raise InputError(message, "give the records that were measured.")
    records, runs = zip(*sorted(distinct.values(), key=lambda read: read[1].start_s), strict=True)
    return Runs(display_name(side), records, runs)


def read_run(file: str) -> tuple[Record, SavedRun] | None:
    """`None` for an earlier result of `compare` or `fleet`, saved among the records."""
    record = load_record(file)
    try:
        return None if record.command in ("compare", "fleet") else (record, run_of(record, file))
    except (ArithmeticError, ValueError) as error:
        raise InputError(f"{file} is a damaged record: {error}.") from error
