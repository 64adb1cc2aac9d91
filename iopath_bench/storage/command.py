"""`storage`: runs fio on a folder, or reads fio's saved output."""

from pathlib import Path

from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.core.textfile import display_name, read_text
from iopath_bench.data.messages import FilesSized, SizeFiles
from iopath_bench.data.record import FileSizes
from iopath_bench.pcie.data_path import path_links
from iopath_bench.process.scratch import scratch_folder
from iopath_bench.process.worker import run_worker
from iopath_bench.storage.jobs import open_bench, run_jobs, sweep_readers
from iopath_bench.storage.judge import caches
from iopath_bench.storage.judge.estimates import estimate
from iopath_bench.storage.judge.limits import limit_findings
from iopath_bench.storage.judge.results import result_findings, sweep_findings
from iopath_bench.storage.measure.fio.output import CAPTURE_HINT, LIMIT_BYTES, parse_fio_output
from iopath_bench.storage.measure.fio.process import find_fio
from iopath_bench.storage.record import WRITE_PATTERNS, StorageResult
from iopath_bench.storage.settings import StorageOptions, StorageSettings
from iopath_bench.storage.workloads import storage_workloads
from iopath_bench.system.run import Run, recording
from iopath_bench.system.turns import taking_turn
from iopath_bench.system.volume import read_volume


@entry_point
def storage(options: StorageOptions) -> Record:
    """What can the storage under `folder` deliver? Or, with `source`: what did a saved fio run?"""
    folder, source, settings = options.folder, options.source, options.profile.storage
    if source is None and folder:
        with recording("storage", settings, options.listener) as run:
            _test_folder(run, folder, options.like, options.profile)
    elif source is not None and not (folder or options.like or options.given.get("write")):
        with recording("storage", settings, options.listener, source=display_name(source)) as run:
            _read_saved(run, source, settings)
    else:
        raise InputError(
            "give a folder to test, or --from with saved fio output, and not both.",
            "--write and --like go with a folder: iopath storage DIR --write --like DATASET",
        )
    return run.record


def _test_folder(run: Run, folder: str | Path, like: str | Path | None, profile: Profile) -> None:
    find_fio()
    record, settings = run.record, profile.storage
    jobs = {name: job for name, job in settings.jobs.items() if job.enabled}
    writes = {name: jobs.pop(name) for name in list(jobs) if jobs[name].pattern in WRITE_PATTERNS}
    with (
        path_links(run, profile.links) as links,
        scratch_folder(folder, create=False, timeout_s=settings.stall_timeout_s) as scratch,
        taking_turn(run, folder=scratch.path),
    ):
        sizes = None if like is None else _file_sizes(run, like, settings)
        record.volume = read_volume(str(Path(scratch.path).parent))
        links.add_drives()
        bench = open_bench(run, scratch, settings)
        run_jobs(run, bench, jobs)
        if sizes:
            sweep_readers(run, bench, sizes, settings)
        if settings.write:  # last, as a drive is slower for a while after it was written to
            run_jobs(run, bench, writes)
    swept = record.sweep.jobs if record.sweep else ()
    judged = [result for result in record.storage if result.name not in swept]
    _conclude(run, judged, settings)
    run.add(sweep_findings(record.sweep))
    run.add(caches.cache_findings(judged, record.volume))
    run.add(caches.blind_spot_findings(judged, record.volume))
    if record.volume:
        run.add(limit_findings(record.storage, record.volume, record.links))


def _file_sizes(run: Run, dataset: str | Path, settings: StorageSettings) -> FileSizes:
    job = SizeFiles(path=str(dataset))
    (sized,) = run_worker(job, stall_timeout_s=settings.stall_timeout_s, on_progress=run.progress)
    assert isinstance(sized, FilesSized)
    return sized.sizes


def _read_saved(run: Run, source: str | Path, settings: StorageSettings) -> None:
    text = read_text(source, limit_bytes=LIMIT_BYTES, hint=CAPTURE_HINT)
    run.record.storage = caches.with_buffered_marked(parse_fio_output(text, display_name(source)))
    _conclude(run, run.record.storage, settings)
    run.add(caches.buffered_findings(run.record.storage))


def _conclude(run: Run, basis: list[StorageResult], settings: StorageSettings) -> None:
    """Estimates rest on `basis`, which leaves out a sweep: its files have another size."""
    run.add(result_findings(run.record.storage, settings))
    run.record.estimates = estimate(basis, storage_workloads(), settings.checkpoint_bytes)
