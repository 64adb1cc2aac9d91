from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.textfile import display_name, read_text
from iopath_bench.pcie.data_path import path_links
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.process.scratch import scratch_folder
from iopath_bench.storage.jobs import open_bench, run_jobs
from iopath_bench.storage.judge.blind_spots import blind_spot_findings
from iopath_bench.storage.judge.caches import cache_findings
from iopath_bench.storage.judge.estimates import estimate
from iopath_bench.storage.judge.findings import result_findings, sweep_findings
from iopath_bench.storage.judge.limits import limit_findings
from iopath_bench.storage.judge.saved import saved_run_findings, with_buffered_marked
from iopath_bench.storage.measure.fio.process import find_fio
from iopath_bench.storage.measure.fio_output import CAPTURE_HINT, LIMIT_BYTES, parse_fio_output
from iopath_bench.storage.record import WRITE_PATTERNS, StorageResult
from iopath_bench.storage.settings import StorageSettings
from iopath_bench.storage.sweep import sample_sizes, sweep_readers
from iopath_bench.storage.workloads import storage_workloads
from iopath_bench.system.run import Listener, Run, recording
from iopath_bench.system.turns import taking_turn
from iopath_bench.system.volume import read_volume


def storage(
    folder: str | Path | None = None,
    *,
    source: str | Path | None = None,
    write: bool | None = None,
    like: str | Path | None = None,
    checkpoint_size: str | int | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """What can the storage under `folder` deliver? Or, with `source`: what did a saved fio run?"""
    if isinstance(checkpoint_size, str):
        checkpoint_size = _checkpoint_bytes(checkpoint_size)
    resolved = load_profile(profile, storage={"write": write, "checkpoint_bytes": checkpoint_size})
    if source is None and folder is not None and folder != "":
        with recording("storage", resolved.storage, listener) as run:
            _measure(run, folder, like, _jobs_to_run(resolved.storage), resolved.links)
    elif source is not None and folder is None and like is None and not write:
        with recording("storage", resolved.storage, listener, source=display_name(source)) as run:
            _read_saved(run, source, resolved.storage)
    else:
        raise InputError(
            "give a folder to test, or --from with saved fio output, and not both.",
            "--write and --like go with a folder: iopath storage DIR --write --like DATASET",
        )
    return run.record


def _checkpoint_bytes(text: str) -> int:
    size_bytes = units.parse_size(text)
    if not size_bytes:
        raise InputError(f'"{text}" is no checkpoint size.', "give one such as 140GB or 1.5TiB.")
    return size_bytes


def _jobs_to_run(settings: StorageSettings) -> StorageSettings:
    wanted = {
        name: job
        for name, job in settings.jobs.items()
        if job.enabled and (settings.write or job.pattern not in WRITE_PATTERNS)
    }
    return replace(settings, jobs=wanted)


def _measure(
    run: Run,
    folder: str | Path,
    like: str | Path | None,
    settings: StorageSettings,
    link_settings: LinkSettings,
) -> None:
    find_fio()
    record = run.record
    with (
        path_links(run, link_settings) as links,
        scratch_folder(folder, create=False, timeout_s=settings.stall_timeout_s) as scratch,
        taking_turn(run, folder=scratch.path),
    ):
        sizes = None if like is None else sample_sizes(run, like, settings)
        record.volume = read_volume(str(Path(scratch.path).parent))
        links.add_drives()
        bench = open_bench(run, scratch, settings)
        # Reads go first: a drive is slower for a while after it was written to.
        reads = {
            name: job for name, job in settings.jobs.items() if job.pattern not in WRITE_PATTERNS
        }
        run_jobs(run, bench, reads)
        if sizes:
            sweep_readers(run, bench, sizes, settings)
        run_jobs(run, bench, {n: j for n, j in settings.jobs.items() if n not in reads})
    swept = record.sweep.jobs if record.sweep else ()
    judged = [result for result in record.storage if result.name not in swept]
    _conclude(run, judged, settings)
    run.add(sweep_findings(record.sweep))
    run.add(cache_findings(judged, record.volume))
    run.add(blind_spot_findings(judged, record.volume))
    if record.volume:
        run.add(limit_findings(record.storage, record.volume, record.links))


def _read_saved(run: Run, source: str | Path, settings: StorageSettings) -> None:
    text = read_text(source, limit_bytes=LIMIT_BYTES, hint=CAPTURE_HINT)
    run.record.storage = with_buffered_marked(parse_fio_output(text, display_name(source)))
    _conclude(run, run.record.storage, settings)
    run.add(saved_run_findings(run.record.storage))


def _conclude(run: Run, basis: list[StorageResult], settings: StorageSettings) -> None:
    """Estimates rest on `basis`, which leaves out a sweep: its files have another size."""
    run.add(result_findings(run.record.storage, settings))
    run.record.estimates = estimate(basis, storage_workloads(), settings.checkpoint_bytes)
