"""Tells a cap from latency, by reading again the files that a job waited for."""

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.messages import CheckFiles, Files, FilesChecked
from iopath_bench.pipeline.judge.feed.bottleneck import storage_is_capped
from iopath_bench.pipeline.judge.job.loading import loading_of
from iopath_bench.pipeline.messages import Conditions, TimeReads, TrialDone
from iopath_bench.pipeline.record.feed import MORE_READERS, Trial, TrialName
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.process.worker import run_worker
from iopath_bench.system.run import Run
from iopath_bench.system.sampling.sampler import Sampler
from iopath_bench.system.sampling.totals import evidence_for

_MAX_READERS = 32
_LARGEST_WHOLE_BYTES, _PIECE_BYTES = 2**23, 2**20
_STALL_TIMEOUT_S = 10  # the job's exit code is waiting


def probe_files(run: Run, feed: JobFeed, paths: list[str], settings: SaturateSettings) -> JobFeed:
    machine = run.record.machine
    assert machine is not None
    files = _measure_files(run, paths)
    in_flight = loading_of(feed, feed.worst_rank).blocked * len(feed.ranks)
    readers = max(1, min(round(in_flight), _MAX_READERS, len(files.paths) // MORE_READERS))
    is_small = files.mean_bytes <= _LARGEST_WHOLE_BYTES
    sample_bytes = files.mean_bytes if is_small else _PIECE_BYTES
    conditions = Conditions(
        files=Files(files.paths, [0] * len(files.paths)),
        cache="cold",
        folder=None,
        preload_limit_bytes=0,
        timing=settings.timing,
        clock_origin_s=run.clock_origin_s,
    )

    def timed(name: TrialName, pattern: ReadPattern, times: int) -> Trial:
        job = TimeReads(
            conditions=conditions,
            name=name,
            pattern=pattern,
            readers=times * readers,
            sample_bytes=sample_bytes,
            on_stand_ins=False,
            is_direct=True,
        )
        with Sampler(run.now) as sampler:
            [done] = run_worker(
                job,
                stall_timeout_s=_STALL_TIMEOUT_S,
                on_progress=run.progress,
                on_start=sampler.follow_process,
            )
        assert isinstance(done, TrialDone)
        return replace(done.trial, evidence=evidence_for(done.trial, sampler.timeline(), machine))

    pattern: ReadPattern = "whole" if is_small else "stream"
    few, more = timed("storage", pattern, 1), timed("storage-more-readers", pattern, MORE_READERS)
    feed = replace(feed, trials=(*feed.trials, few, more), probed_file_bytes=sample_bytes)
    if storage_is_capped(feed, machine):
        small = timed("storage-small-requests", "first-page", MORE_READERS)
        feed = replace(feed, trials=(*feed.trials, small))
    return feed


def _measure_files(run: Run, paths: list[str]) -> FilesChecked:
    """In a worker, as the mount may hang."""
    job = CheckFiles(paths=paths)
    [files] = run_worker(job, stall_timeout_s=_STALL_TIMEOUT_S, on_progress=run.progress)
    assert isinstance(files, FilesChecked)
    if len(files.paths) < 2:
        raise MeasurementError("too few of the job's files were seen to test their storage.")
    return files
