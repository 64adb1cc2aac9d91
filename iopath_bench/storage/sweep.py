"""Reads shaped like the user's dataset, from twice as many readers each time."""

import math
from pathlib import Path

from iopath_bench.data.messages import FilesSized, SizeFiles
from iopath_bench.data.record import FileSizes
from iopath_bench.process.worker import run_worker
from iopath_bench.storage.jobs import run_jobs
from iopath_bench.storage.judge.estimates import has_levelled_off, with_knee
from iopath_bench.storage.measure.fio.bench import Bench
from iopath_bench.storage.record import StorageResult, Sweep
from iopath_bench.storage.settings import FioJobSettings, StorageSettings
from iopath_bench.system.run import Run

_PAGE_BYTES = 4096
_LARGEST_REQUEST_BYTES = 4 * 2**20


def sample_sizes(run: Run, dataset: str | Path, settings: StorageSettings) -> FileSizes:
    job = SizeFiles(path=str(dataset))
    (sized,) = run_worker(job, stall_timeout_s=settings.stall_timeout_s, on_progress=run.progress)
    assert isinstance(sized, FilesSized)
    return sized.sizes


def sweep_readers(run: Run, bench: Bench, sizes: FileSizes, settings: StorageSettings) -> None:
    """The mean size gives the right number of opens and of bytes. Large files are streamed."""
    request_bytes = math.ceil(sizes.mean_bytes / _PAGE_BYTES) * _PAGE_BYTES
    results: list[StorageResult] = []
    readers = 1
    while readers <= settings.like.most_readers and not has_levelled_off(results):
        job = FioJobSettings(
            pattern="small-files" if request_bytes <= _LARGEST_REQUEST_BYTES else "sequential-read",
            request_bytes=min(request_bytes, _LARGEST_REQUEST_BYTES),
            threads=readers,
            time_share=settings.like.time_share,
        )
        results += run_jobs(run, bench, {f"like-{readers}": job})
        run.record.sweep = with_knee(Sweep(sizes=sizes), results)
        if not results[-1].complete or results[-1].threads != readers:  # no room for more files
            break
        readers *= 2
