"""Runs a profile's fio jobs into the record."""

from collections.abc import Mapping

from iopath_bench.process.scratch import Scratch
from iopath_bench.storage.judge.bursts import after_fading, is_fading
from iopath_bench.storage.judge.caches import with_memory_marked
from iopath_bench.storage.measure.fio.bench import Bench
from iopath_bench.storage.record import StorageResult
from iopath_bench.storage.settings import FioJobSettings, StorageSettings
from iopath_bench.system.run import Run

_MAX_ROOM_IN_MEMORY_BYTES = 2**31  # a larger file would show nothing more
_MAX_EXTRA_RUNS = 3


def open_bench(run: Run, scratch: Scratch, settings: StorageSettings) -> Bench:
    limits = [] if scratch.free_bytes is None else [scratch.free_bytes]
    volume, machine = run.record.volume, run.record.machine
    if volume and machine and volume.medium == "memory":  # tmpfs offers more than there is
        limits += [machine.usable_memory_bytes // 2, _MAX_ROOM_IN_MEMORY_BYTES]
    return Bench(scratch, settings, min(limits, default=None), volume, run.progress)


def run_jobs(run: Run, bench: Bench, jobs: Mapping[str, FioJobSettings]) -> list[StorageResult]:
    """A job whose rate is falling runs again, so that its result is the rate that lasts."""
    record, earlier_count, extra_runs = run.record, len(run.record.storage), 0
    for name, job in jobs.items():
        result = bench.run(name, job)
        while is_fading(result) and extra_runs < _MAX_EXTRA_RUNS:
            result, extra_runs = after_fading(result, bench.run(name, job)), extra_runs + 1
        record.storage = with_memory_marked([*record.storage, result], record.volume)
        run.checkpoint()
    return record.storage[earlier_count:]
