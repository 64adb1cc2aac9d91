"""Whether a run may take over the cases that an earlier one had finished."""

from pathlib import Path

from iopath_bench.core.errors import InputError
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import load_record
from iopath_bench.traits import traits_of

_METHOD = ("seed", "window", "repeats", "lock_clocks_hz")
_LABELS = ("data", "tiers", "classes", "calibration")


def load_resumable(source: str | Path) -> Record:
    earlier = load_record(source)
    if not earlier.benchmarks:
        raise InputError(f"{source} holds no benchmark to resume.")
    return earlier


def require_the_same_machine(earlier: Record, record: Record) -> None:
    now = _facts(record)
    for name, then in _facts(earlier).items():
        if now.get(name, then) != then:
            raise InputError(
                f"the run to resume had another {name}: {then}, and not {now[name]}.",
                "one record describes one machine and one method, so run it from the start.",
            )


def _facts(record: Record) -> dict[str, str]:
    settings = record.settings.get("bench", {})
    return (
        {"host": record.machine.hostname if record.machine else ""}
        | {f"bench.{key}": str(settings.get(key)) for key in _METHOD}
        | {"bench.ops.case_s": str(settings.get("ops", {}).get("case_s"))}
        | {key: str(settings.get("accuracy", {}).get(key)) for key in _LABELS}
        | {name: trait.text for name, trait in traits_of(record).items()}
    )
