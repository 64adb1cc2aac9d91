"""Runs the fio program on one job, inside a scratch folder, for as long as it makes progress."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from iopath_bench.core.errors import NotInstalledError
from iopath_bench.process.children import child, how_it_ended, lines_from
from iopath_bench.process.memfd import memfd_create
from iopath_bench.process.scratch import hung_mount
from iopath_bench.storage.measure.fio.jobs import FioJob
from iopath_bench.storage.measure.fio.output.groups import results_of
from iopath_bench.storage.measure.fio.output.json_format import reports_in
from iopath_bench.storage.measure.fio.output.sections import Report
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.read_counters import count_reads
from iopath_bench.system.record.volume import Volume

_MIN_INTERVAL_S = 0.5
_MAX_REPORTS = 30
_MIN_SAMPLES = 3
_MIN_REQUESTS_IN_A_SAMPLE = 16
_MAX_QUOTE_LENGTH = 160


def find_fio() -> str:
    program = shutil.which("fio")
    if program is None:
        raise NotInstalledError(
            "fio is not installed.",
            "install your system's package (`sudo apt-get install fio` or `sudo dnf install fio`). "
            "The project of that name on PyPI is unrelated.",
        )
    return os.path.abspath(program)


def run_fio(
    job: FioJob,
    folder: str,
    volume: Volume | None,
    stall_timeout_s: float,
    on_report: Callable[[Report], None],
) -> tuple[StorageResult, Report]:
    """Its result, and its last report, which shows how far even a failed job got.

    fio cuts a path at `#` or `;` and splits it at `:`, so it sees only relative names.
    """
    interval_s = max(_MIN_INTERVAL_S, job.planned_s / _MAX_REPORTS)
    command = [find_fio(), "--output-format=json", "--eta=never"]
    command += [f"--status-interval={round(interval_s * 1000)}ms"]
    # Without this, a read job replaces a file that is shorter than it expects.
    command += [] if job.options["rw"] == "write" else ["--readonly"]
    reports, fetched_bytes = [Report(groups=[])], count_reads(volume)
    patience_s = stall_timeout_s + job.quiet_s
    with open(memfd_create("job"), "w+") as text, open(memfd_create("errors"), "w+b") as errors:
        text.write(job.text)
        text.seek(0)
        with child(
            [*command, "-"], folder=folder, stdin=text, stdout=subprocess.PIPE, stderr=errors
        ) as process:
            try:
                for report in _follow(process, patience_s):
                    reports.append(report)
                    on_report(report)
            except TimeoutError:
                raise hung_mount(os.path.dirname(folder), patience_s) from None
        errors.seek(0)
        result = _result(
            job, reports[-1], errors.read().decode(errors="replace"), process.returncode
        )
    if read_bytes := (result.read_bytes_per_s or 0) * (result.runtime_s or 0):
        result = replace(result, storage_read_fraction=min(1, fetched_bytes() / read_bytes))
    if result.complete and "time_based" in job.options:
        result = _with_samples(result, reports, interval_s, job.planned_s)
    return result, reports[-1]


def _follow(process: subprocess.Popen[bytes], patience_s: float) -> Iterator[Report]:
    """fio goes on reporting while its I/O hangs, so only moved bytes count as a sign of life."""
    assert process.stdout is not None
    lines, moved_bytes, moved_at_s = [], 0, time.monotonic()

    def deadline() -> float:
        return moved_at_s + patience_s

    for line in lines_from(process.stdout.fileno(), process, deadline):
        lines.append(line)
        if line == b"}":
            for report in reports_in(b"\n".join(lines).decode(errors="replace")):
                if report.byte_count != moved_bytes:
                    moved_bytes, moved_at_s = report.byte_count, time.monotonic()
                yield report
            lines.clear()


def _result(job: FioJob, report: Report, messages: str, return_code: int) -> StorageResult:
    """A result needs all to agree: fio's report, its messages and its exit code."""
    result = next(iter(results_of(report, messages)), StorageResult(name=job.name, complete=False))
    if return_code == 0 and result.complete:
        return replace(result, job_text=job.text, missing=())
    error = f"fio {how_it_ended(return_code)}"
    if return_code >= 0:
        last_words = messages.strip().rpartition("\n")[2][:_MAX_QUOTE_LENGTH]
        error = result.error or (f"{error} ({last_words})" if last_words else error)
    return StorageResult(name=job.name, complete=False, error=error, job_text=job.text)


def _with_samples(
    result: StorageResult, reports: list[Report], interval_s: float, planned_s: float
) -> StorageResult:
    kept = reports[:1]
    for report in reports:  # up to the planned end: after it, the queue only drains
        if kept[-1].runtime_s + interval_s / 2 < report.runtime_s <= planned_s:
            kept.append(report)
    samples = tuple(
        round((later.byte_count - earlier.byte_count) / (later.runtime_s - earlier.runtime_s))
        for earlier, later in pairwise(kept)
    )
    # With few requests in each interval, the samples show only when they happened to end.
    requests = ((result.read_iops or 0) + (result.write_iops or 0)) * interval_s
    needed = max(_MIN_REQUESTS_IN_A_SAMPLE, 2 * (result.threads or 1) * (result.depth or 1))
    is_telling = len(samples) >= _MIN_SAMPLES and requests >= needed and any(samples)
    variation = statistics.stdev(samples) / statistics.fmean(samples) if is_telling else None
    return replace(result, samples_bytes_per_s=samples, variation_fraction=variation)
