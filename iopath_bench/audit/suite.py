from collections.abc import Iterable
from pathlib import Path

import msgspec

from iopath_bench.audit.command import audit_tables, prepare_audit
from iopath_bench.audit.sequence import Sequence
from iopath_bench.bench.resuming import load_resumable, require_the_same_machine
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.system.run import Listener, recording


def suite(
    *,
    scratch: str | Path | None = None,
    baseline: str | Path | None = None,
    write: bool | None = None,
    emulate: str | float | None = None,
    skip: Iterable[str] = (),
    price: float | None = None,
    resume: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """The audit, and then the profile's benchmarks, in one record."""
    resolved, caveats = prepare_audit(
        load_profile(profile, bench={"price": price}),
        scratch=scratch,
        baseline=baseline,
        write=write,
        emulate=emulate,
        skip=skip,
    )
    earlier = None if resume is None else load_resumable(resume)
    own = msgspec.to_builtins({"bench": resolved.bench, "suite": resolved.suite})
    with recording("suite", audit_tables(resolved) | own, listener, asks_nvml=False) as run:
        if earlier:  # `--out` may name the same file, and an audit's checkpoint must not empty it
            require_the_same_machine(earlier, run.record)
            run.record.benchmarks = earlier.benchmarks
        checks = Sequence(run, resolved, caveats)
        checks.carry_out()
        if not checks.driver_answers:
            raise MeasurementError("no benchmark was run, as the GPUs' driver does not answer.")
        entries = [(one.kind, one) for one in resolved.suite.values() if one.enabled]
        Runner(run, resolved).carry_out(entries, earlier)
    return run.record
