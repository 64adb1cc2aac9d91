"""Prepares a scratch folder for fio, and fits each job to the storage that it finds there."""

import errno
import os
import time
from collections.abc import Callable

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.scratch import Scratch, scratch_folder
from iopath_bench.storage.measure.fio import jobs
from iopath_bench.storage.measure.fio.output.sections import Report
from iopath_bench.storage.measure.fio.process import run_fio
from iopath_bench.storage.record import StorageResult
from iopath_bench.storage.settings import FioJobSettings, StorageSettings
from iopath_bench.system.record.volume import Volume

_MIN_FILE_BYTES = 2**24
_OUT_OF_ROOM = {os.strerror(code) for code in (errno.EDQUOT, errno.ENOSPC, errno.EFBIG)}
_ASYNCHRONOUS_ENGINES = ("io_uring", "libaio")
_MAX_BLOCKING_THREADS = 128
_MAX_QUEUE_S = 0.5
_QUEUE_GROWTH = 4
_MIN_FILES_EACH = 2  # fio does not reopen a lone file
_START_UP_S = 0.3  # of fio itself, at most


class Bench:
    """Making one writes the test file, and finds how this file system can be read."""

    def __init__(
        self,
        scratch: Scratch,
        settings: StorageSettings,
        room_bytes: int,
        volume: Volume | None,
        on_progress: Callable[[str, str], None],
    ) -> None:
        """It takes half of `room_bytes` for the test file, and a quarter for any one job's own."""
        self._scratch, self._settings, self._volume = scratch, settings, volume
        self._on_progress, self._doing = on_progress, "writing fio's test file"
        on_progress(self._doing, "")
        self._lay_out(room_bytes)
        # Containers often forbid io_uring though fio lists it, so only trying it tells. Without
        # O_DIRECT these engines block, while still claiming their depth.
        engines = _ASYNCHRONOUS_ENGINES if self._direct else ()
        working = (one for one in engines if self._run(jobs.probe_job(one))[0].complete)
        self._engine = next(working, "psync")

    def run(self, name: str, job: FioJobSettings) -> StorageResult:
        self._doing, run_s = f"fio: {name}", self._settings.job_s * job.time_share
        self._on_progress(self._doing, "")
        if runner := {"small-files": self._small_files, "checkpoint": self._save}.get(job.pattern):
            timeout_s = self._settings.stall_timeout_s
            with scratch_folder(self._scratch.path, create=False, timeout_s=timeout_s) as own:
                result = runner(name, job, run_s, own)
        else:
            result = self._on_the_test_file(name, self._with_a_fitting_queue(job), run_s)
        return replace(result, name=name, pattern=job.pattern, request_bytes=job.request_bytes)

    def _lay_out(self, room_bytes: int) -> None:
        """The test file is as large as the storage can take in the time allowed."""
        file_bytes = min(self._settings.file_bytes, room_bytes // 2)
        if file_bytes < _MIN_FILE_BYTES:
            free, needed = units.size(room_bytes), units.size(2 * _MIN_FILE_BYTES)
            raise MeasurementError(
                f"only {free} is free, and fio needs {needed}.", "free some space there."
            )
        file_bytes -= file_bytes % jobs.LAYOUT_BYTES
        for direct in (True, False):
            job = jobs.layout_job(file_bytes, self._settings.layout_s, direct=direct)
            result, report = self._run(job)
            if result.write_bytes_per_s:
                self._room_bytes, self._file_bytes = room_bytes, report.byte_count
                self._write_bytes_per_s, self._direct = result.write_bytes_per_s, direct
                return None
            if result.error in _OUT_OF_ROOM and report.byte_count:  # free space hides a quota
                os.unlink(os.path.join(self._scratch.path, jobs.DATA_FILE))
                return self._lay_out(report.byte_count)
        raise MeasurementError(
            f"fio could not write its test file: {result.error}.",
            "check the file system's free space and quota, and `dmesg`.",
        )

    def _on_the_test_file(self, name: str, job: FioJobSettings, run_s: float) -> StorageResult:
        text = jobs.large_file_job(name, job, self._file_bytes, run_s, self._engine, self._direct)
        return replace(self._run(text)[0], file_bytes=self._file_bytes, file_count=1)

    def _with_a_fitting_queue(self, job: FioJobSettings) -> FioJobSettings:
        """On slow storage, a full queue takes longer to drain than the job is meant to run.

        Storage that is only far away answers a longer queue just as fast, and keeps all of it.
        """
        threads, depth = job.threads, job.depth
        if self._engine == "psync":  # it ignores the depth, so threads stand in for it
            threads, depth = max(threads, min(threads * depth, _MAX_BLOCKING_THREADS)), 1

        def up_to(requests: int) -> FioJobSettings:
            fewer = min(threads, requests)
            return replace(job, threads=fewer, depth=min(depth, requests // fewer))

        # Two requests in flight for the same block could be served as one.
        full, in_flight = up_to(max(1, self._file_bytes // job.request_bytes)), _QUEUE_GROWTH
        while in_flight < full.threads * full.depth:
            pilot = self._on_the_test_file("pilot", up_to(in_flight), 0)
            # Not the runtime, which takes in the opening of the file.
            latency = pilot.read_latency or pilot.write_latency
            took_s = (latency and latency.p99_s) or 0
            if took_s * full.threads * full.depth / in_flight <= _MAX_QUEUE_S:
                break
            if took_s > _MAX_QUEUE_S / 2:
                return up_to(in_flight)
            in_flight *= _QUEUE_GROWTH
        return full

    def _small_files(
        self, name: str, job: FioJobSettings, run_s: float, folder: Scratch
    ) -> StorageResult:
        """A few files show how many more there is time to write."""
        settings, free_files = self._settings, self._scratch.free_files
        set_bytes = min(settings.small_files_bytes, self._room_bytes // 4)
        file_count = min(set_bytes // job.request_bytes, settings.max_small_files)
        file_count = file_count if free_files is None else min(file_count, free_files // 2)
        job = replace(job, threads=max(1, min(job.threads, file_count // _MIN_FILES_EACH)))
        began_s, budget_s = time.monotonic(), settings.layout_s / 5
        few, _ = self._run(jobs.small_files_layout_job(job, _MIN_FILES_EACH, self._direct), folder)
        if few.error:
            return StorageResult(name=name, complete=False, error=f"writing its files: {few.error}")
        file_s = max(time.monotonic() - began_s - _START_UP_S, 1e-6) / _MIN_FILES_EACH
        files_each = min(file_count // job.threads, int(budget_s / file_s))
        if files_each > _MIN_FILES_EACH:
            more = jobs.small_files_layout_job(job, files_each, self._direct, budget_s)
            written = (thread.byte_count for thread in self._run(more, folder)[1].jobs)
            files_each = min(written, default=0) // job.request_bytes
        files_each = max(files_each, _MIN_FILES_EACH)
        result, _ = self._run(jobs.small_files_job(name, job, files_each, run_s), folder)
        file_count, latency = files_each * job.threads, result.read_latency
        if job.threads == 1 and result.read_iops and latency and latency.mean_s:
            # fio's latency leaves out opening and closing, and its rate does not.
            result = replace(result, open_s=max(0.0, 1 / result.read_iops - latency.mean_s))
        return replace(result, file_count=file_count, file_bytes=file_count * job.request_bytes)

    def _save(self, name: str, job: FioJobSettings, run_s: float, folder: Scratch) -> StorageResult:
        """Sized by the layout's speed: the final fsync cannot be cut short."""
        sizes = self._settings.file_bytes, self._room_bytes // 4, self._write_bytes_per_s * run_s
        requests_each = max(2, int(min(sizes) // (job.threads * job.request_bytes)))
        result, report = self._run(jobs.checkpoint_job(name, job, requests_each, run_s), folder)
        written = report.byte_count if result.complete else None
        # Its writes return from the page cache, so their latency says nothing of the storage.
        return replace(result, file_bytes=written, file_count=job.threads, write_latency=None)

    def _run(self, job: jobs.FioJob, folder: Scratch | None = None) -> tuple[StorageResult, Report]:
        def tell(report: Report) -> None:
            if runtime_s := max((one.runtime_s for one in report.jobs), default=0):
                speed = units.bandwidth(report.byte_count / runtime_s)
                self._on_progress(self._doing, f"{speed} so far")

        path = (folder or self._scratch).path
        return run_fio(job, path, self._volume, self._settings.stall_timeout_s, tell)
