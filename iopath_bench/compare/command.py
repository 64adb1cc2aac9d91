from pathlib import Path

from iopath_bench.compare.figures import compared_figures
from iopath_bench.compare.identity import is_a_measurement, origin_of, run_key
from iopath_bench.compare.judge.verdict import judge_comparison
from iopath_bench.core.errors import InputError
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import load_record, record_files
from iopath_bench.core.textfile import display_name
from iopath_bench.system.run import Listener, recording


def compare(
    old: str | Path | Record,
    new: str | Path | Record,
    *,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """Is `new` as good as `old`? Each is a record, its file, or a folder of repeated runs."""
    settings = load_profile(profile).compare
    names = _name(old, "old"), _name(new, "new")
    old_records, new_records = _records(old), _records(new)
    with recording("compare", settings, listener, source=" and ".join(names)) as run:
        run.record.comparison, findings = judge_comparison(
            names, old_records, new_records, settings
        )
        run.add(findings)
    return run.record


def _name(side: str | Path | Record, otherwise: str) -> str:
    return otherwise if isinstance(side, Record) else display_name(side)


def _records(side: str | Path | Record) -> list[Record]:
    """Each run once, however often it was copied. The latest comes last."""
    if isinstance(side, Record):
        return [side]
    runs = {}
    for file in record_files([side]):
        if is_a_measurement(record := load_record(file)):
            try:
                start_s = origin_of(record).start_s
            except ValueError as error:
                raise InputError(f"{file} is a damaged record: {error}.") from error
            runs[run_key(record, compared_figures(record).values())] = start_s, record
    if not runs:
        message = f"{display_name(side)} holds only a result of `compare` or `fleet`."
        raise InputError(message, "give the records that were measured.")
    return [record for _, record in sorted(runs.values(), key=lambda run: run[0])]
