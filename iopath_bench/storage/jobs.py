"""Runs fio's jobs into the record: a profile's, and a sweep that is shaped like a dataset."""

import math
from collections.abc import Mapping

from iopath_bench.data.record import FileSizes
from iopath_bench.process.scratch import Scratch
from iopath_bench.storage.judge.caches import with_memory_marked
from iopath_bench.storage.judge.estimates import has_levelled_off, sweep_of
from iopath_bench.storage.judge.results import after_fading, is_fading
from iopath_bench.storage.measure.fio.bench import Bench
from iopath_bench.storage.record import StorageResult
from iopath_bench.storage.settings import FioJobSettings, StorageSettings
from iopath_bench.system.run import Run

_MAX_ROOM_IN_MEMORY_BYTES = 2**31  # a larger file would show nothing more
_MAX_EXTRA_RUNS = 3
_PAGE_BYTES = 4096
_MAX_REQUEST_BYTES = 4 * 2**20


def open_bench(run: Run, scratch: Scratch, settings: StorageSettings) -> Bench:
    limits = [] if scratch.free_bytes is None else [scratch.free_bytes]
    volume, machine = run.record.volume, run.record.machine
    if volume and machine and volume.medium == "memory":  # tmpfs offers more than there is
        limits += [machine.usable_memory_bytes // 2, _MAX_ROOM_IN_MEMORY_BYTES]
    room_bytes = min(limits, default=4 * settings.file_bytes)
    return Bench(scratch, settings, room_bytes, volume, run.progress)


def run_jobs(run: Run, bench: Bench, jobs: Mapping[str, FioJobSettings]) -> None:
    """A job whose rate is falling runs again, so that its result is the rate that lasts."""
    record, extra_runs = run.record, 0
    for name, job in jobs.items():
        result = bench.run(name, job)
        while is_fading(result) and extra_runs < _MAX_EXTRA_RUNS:
            result, extra_runs = after_fading(result, bench.run(name, job)), extra_runs + 1
        record.storage = with_memory_marked([*record.storage, result], record.volume)
        run.checkpoint()


def sweep_readers(run: Run, bench: Bench, sizes: FileSizes, settings: StorageSettings) -> None:
    """The mean size gives the right number of opens and of bytes. Large files are streamed."""
    request_bytes = math.ceil(sizes.mean_bytes / _PAGE_BYTES) * _PAGE_BYTES
    results: list[StorageResult] = []
    readers = 1
    while readers <= settings.like.max_readers and not has_levelled_off(results):
        job = FioJobSettings(
            pattern="small-files" if request_bytes <= _MAX_REQUEST_BYTES else "sequential-read",
            request_bytes=min(request_bytes, _MAX_REQUEST_BYTES),
            threads=readers,
            time_share=settings.like.time_share,
        )
        run_jobs(run, bench, {f"like-{readers}": job})
        results.append(run.record.storage[-1])
        run.record.sweep = sweep_of(sizes, results)
        if results[-1].threads != readers:  # it failed, or there is no room for more files
            break
        readers *= 2
