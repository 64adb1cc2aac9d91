"""Takes over the cases that an earlier run had finished."""

from pathlib import Path

from iopath_bench.bench.record.models import Benchmark, ModelCase, SoakCase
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


def resumed(cases: list[Benchmark], earlier: Record) -> list[Benchmark]:
    """One that ended in an error is tried again, as is a cut soak. Every other is kept."""
    finished = {
        case.identity: case
        for case in earlier.benchmarks
        if isinstance(case, ModelCase)
        if case.attempts and not case.error and not _is_cut_short(case)
    }
    wanted = [finished.pop(case.identity, case) for case in cases]
    return [*wanted, *finished.values()]


def _is_cut_short(case: Benchmark) -> bool:
    return isinstance(case, SoakCase) and case.warm_up_steps is None


def require_the_same_machine(earlier: Record, record: Record) -> None:
    def facts(one: Record) -> dict[str, str]:
        host = one.machine.hostname if one.machine else ""
        settings = one.settings.get("bench", {})
        methods = {f"bench.{key}": str(settings.get(key)) for key in _METHOD}
        methods |= {key: str(settings.get("accuracy", {}).get(key)) for key in _LABELS}
        return (
            {"host": host} | methods | {name: trait.text for name, trait in traits_of(one).items()}
        )

    then, now = facts(earlier), facts(record)
    for name in then:
        if now.get(name, then[name]) != then[name]:
            raise InputError(
                f"the run to resume had another {name}: {then[name]}, and not {now[name]}.",
                "one record describes one machine and one method, so run it from the start.",
            )
