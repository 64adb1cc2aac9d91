"""Prepares a scratch folder for fio, and runs jobs in it."""

import dataclasses
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.process.scratch import Scratch, scratch_folder
from iopath_bench.storage.measure.fio import jobs as fio_jobs
from iopath_bench.storage.measure.fio.jobs import FioJob, Method, Shape
from iopath_bench.storage.measure.fio.process import FioOutcome, run_fio
from iopath_bench.storage.measure.fio_output.json_format import Report
from iopath_bench.storage.measure.fio_result import result_of
from iopath_bench.storage.measure.layout import lay_out
from iopath_bench.storage.record import StorageResult
from iopath_bench.storage.settings import FioJobSettings, StorageSettings
from iopath_bench.system.record.volume import Volume

_ASYNCHRONOUS_ENGINES = ("io_uring", "libaio")
_MAX_BLOCKING_THREADS = 128
_LONGEST_QUEUE_S = 0.5
_QUEUE_GROWTH = 4
_MIN_FILES_EACH = 2  # fio does not reopen a lone file
_START_UP_S = 0.3  # of fio itself, at most


class Bench:
    """Making one lays out the test file, and finds how this file system can be read."""

    def __init__(
        self,
        scratch: Scratch,
        settings: StorageSettings,
        room_bytes: int | None,
        volume: Volume | None,
        on_progress: Callable[[str, str], None],
    ) -> None:
        """It takes half of `room_bytes` for the test file, and a quarter for any one job's own."""
        self._scratch = scratch
        self._settings = settings
        self._volume = volume
        self._on_progress = on_progress
        self._begin("writing fio's test file")
        room_bytes = 4 * settings.file_bytes if room_bytes is None else room_bytes
        layout = lay_out(lambda job: self._run(job, scratch), scratch.path, settings, room_bytes)
        self._room_bytes, self._file_bytes = layout.room_bytes, layout.file_bytes
        self._write_bytes_per_s = layout.write_bytes_per_s
        self._method = self._best_method(layout.direct)

    def run(self, name: str, wanted: FioJobSettings) -> StorageResult:
        self._begin(f"fio: {name}")
        shape = Shape(
            pattern=wanted.pattern,
            request_bytes=wanted.request_bytes,
            threads=wanted.threads,
            depth=wanted.depth,
        )
        run_s = self._settings.job_s * wanted.time_share
        runners = {"small-files": self._small_files, "checkpoint": self._checkpoint}
        result = runners.get(wanted.pattern, self._large_file)(name, shape, run_s)
        return replace(result, name=name, pattern=wanted.pattern, request_bytes=shape.request_bytes)

    def _begin(self, doing: str) -> None:
        self._doing = doing
        self._on_progress(doing, "")

    def _large_file(self, name: str, shape: Shape, run_s: float) -> StorageResult:
        shape = self._with_a_short_queue(self._as_this_engine_can(shape))
        job = fio_jobs.large_file_job(name, shape, self._method, self._file_bytes, run_s)
        return replace(self._execute(job), file_bytes=self._file_bytes, file_count=1)

    def _as_this_engine_can(self, shape: Shape) -> Shape:
        threads, depth = shape.threads, shape.depth
        if self._method.engine == "psync":  # it ignores the depth, so threads stand in for it
            threads, depth = max(threads, min(threads * depth, _MAX_BLOCKING_THREADS)), 1
        requests = max(1, self._file_bytes // shape.request_bytes)
        threads = min(threads, requests)
        # Two requests in flight for the same block could be served as one.
        return dataclasses.replace(shape, threads=threads, depth=min(depth, requests // threads))

    def _with_a_short_queue(self, shape: Shape) -> Shape:
        """On slow storage, a full queue takes longer to drain than the job is meant to run.

        Storage that is only far away answers a longer queue just as fast, and keeps all of it.
        """
        most = shape.threads * shape.depth
        in_flight = _QUEUE_GROWTH
        while in_flight < most:
            trial = _with_in_flight(shape, in_flight)
            job = fio_jobs.large_file_job("pilot", trial, self._method, self._file_bytes, None)
            result = self._execute(job)
            # Not the runtime, which takes in the opening of the file.
            latency = result.read_latency or result.write_latency
            took_s = (latency and latency.p99_s) or 0
            if took_s * most / in_flight <= _LONGEST_QUEUE_S:
                break
            if took_s > _LONGEST_QUEUE_S / 2:
                return trial
            in_flight *= _QUEUE_GROWTH
        return shape

    def _small_files(self, name: str, shape: Shape, run_s: float) -> StorageResult:
        settings, free_files = self._settings, self._scratch.free_files
        set_bytes = min(settings.small_files_bytes, self._room_bytes // 4)
        file_count = min(set_bytes // shape.request_bytes, settings.most_small_files)
        file_count = file_count if free_files is None else min(file_count, free_files // 2)
        threads = max(1, min(shape.threads, file_count // _MIN_FILES_EACH))
        shape = dataclasses.replace(shape, threads=threads)
        with self._folder_of_its_own() as folder:
            began_s = time.monotonic()
            first = fio_jobs.small_files_layout_job(shape, _MIN_FILES_EACH, self._method, None)
            if error := self._execute(first, folder).error:
                return StorageResult(name=name, complete=False, error=f"writing its files: {error}")
            file_s = max(time.monotonic() - began_s - _START_UP_S, 1e-6) / _MIN_FILES_EACH
            files_each = self._more_files(shape, file_count // threads, file_s, folder)
            result = self._execute(fio_jobs.small_files_job(name, shape, files_each, run_s), folder)
        file_count = files_each * shape.threads
        return replace(
            result,
            file_count=file_count,
            file_bytes=file_count * shape.request_bytes,
            open_s=_time_outside_reads(result) if shape.threads == 1 else None,
        )

    def _more_files(self, shape: Shape, wanted_each: int, file_s: float, folder: Scratch) -> int:
        """As many for each thread as there is time to write. Returns how many each has then."""
        budget_s = self._settings.layout_s / 5
        files_each = min(wanted_each, int(budget_s / file_s))
        if files_each <= _MIN_FILES_EACH:
            return _MIN_FILES_EACH
        job = fio_jobs.small_files_layout_job(shape, files_each, self._method, budget_s)
        reports = self._run(job, folder).reports
        written = [entry.byte_count for entry in reports[-1].run.entries] if reports else []
        return max(_MIN_FILES_EACH, int(min(written, default=0) // shape.request_bytes))

    def _checkpoint(self, name: str, shape: Shape, run_s: float) -> StorageResult:
        """Sized by the layout's speed: the final fsync cannot be cut short."""
        most_bytes = min(self._settings.file_bytes, self._room_bytes // 4)
        round_bytes = shape.threads * shape.request_bytes
        rounds = min(most_bytes, self._write_bytes_per_s * run_s) // round_bytes
        file_bytes = int(max(2, rounds) * round_bytes)
        with self._folder_of_its_own() as folder:
            job = fio_jobs.checkpoint_job(name, shape, file_bytes, run_s)
            result = self._execute(job, folder)
        # Its writes return from the page cache, so their latency says nothing of the storage.
        written = round(result.bytes_per_s * (result.runtime_s or 0)) or None
        return replace(result, file_bytes=written, file_count=shape.threads, write_latency=None)

    def _best_method(self, direct: bool) -> Method:
        # Containers often forbid io_uring though fio lists it, so only trying it tells. Without
        # O_DIRECT these engines block, while still claiming their depth.
        for engine in _ASYNCHRONOUS_ENGINES if direct else ():
            method = Method(engine=engine, direct=True)
            if self._execute(fio_jobs.probe_job(method)).complete:
                return method
        return Method(engine="psync", direct=direct)

    def _folder_of_its_own(self) -> AbstractContextManager[Scratch]:
        timeout_s = self._settings.stall_timeout_s
        return scratch_folder(self._scratch.path, create=False, timeout_s=timeout_s)

    def _execute(self, job: FioJob, folder: Scratch | None = None) -> StorageResult:
        return result_of(job, self._run(job, folder or self._scratch))

    def _run(self, job: FioJob, folder: Scratch) -> FioOutcome:
        def tell(report: Report) -> None:
            if runtime_s := max((entry.runtime_s for entry in report.run.entries), default=0):
                speed = units.bandwidth(report.byte_count / runtime_s)
                self._on_progress(self._doing, f"{speed} so far")

        timeout_s = self._settings.stall_timeout_s
        return run_fio(job, folder.path, self._volume, stall_timeout_s=timeout_s, on_report=tell)


def _with_in_flight(shape: Shape, requests: int) -> Shape:
    threads = min(shape.threads, requests)
    return dataclasses.replace(shape, threads=threads, depth=requests // threads)


def _time_outside_reads(result: StorageResult) -> float | None:
    """fio's latency leaves out opening and closing, and its rate does not."""
    if not (result.read_iops and result.read_latency and result.read_latency.mean_s):
        return None
    return max(0.0, 1 / result.read_iops - result.read_latency.mean_s)
