import msgspec

from iopath_bench.audit.command import audit_tables, prepare_audit
from iopath_bench.audit.sequence import Sequence
from iopath_bench.audit.settings import SuiteOptions
from iopath_bench.bench.resuming import load_resumable, require_the_same_machine
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.system.run import recording


@entry_point
def suite(options: SuiteOptions) -> Record:
    resolved, caveats = prepare_audit(options)
    earlier = None if options.resume is None else load_resumable(options.resume)
    own = msgspec.to_builtins({"bench": resolved.bench, "suite": resolved.suite})
    with recording(
        "suite", audit_tables(resolved) | own, options.listener, asks_driver=False
    ) as run:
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
