"""Runs the fio program on one job, inside a scratch folder, for as long as it makes progress."""

import os
import select
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from iopath_bench.core.errors import NotInstalledError
from iopath_bench.process.children import child
from iopath_bench.process.memfd import memfd_create
from iopath_bench.process.scratch import hung_mount
from iopath_bench.storage.measure.fio.jobs import FioJob
from iopath_bench.storage.measure.fio_output.json_format import Report, reports_in
from iopath_bench.system.read_counters import count_reads
from iopath_bench.system.record.volume import Volume

_END_OF_REPORT = b"\n}\n"


@dataclass(frozen=True, kw_only=True)
class FioOutcome:
    return_code: int
    reports: list[Report]
    """Cumulative, at each interval and at the end."""
    messages: str
    fetched_bytes: int
    """What the kernel read from block devices while fio ran."""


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
    *,
    stall_timeout_s: float,
    on_report: Callable[[Report], None],
) -> FioOutcome:
    """fio cuts a path at `#` or `;` and splits it at `:`, so it sees only relative names."""
    command = [find_fio(), "--output-format=json", "--eta=never"]
    command += [f"--status-interval={round(job.report_every_s * 1000)}ms"]
    # Without this, a read job replaces a file that is shorter than it expects.
    command += [] if job.writes else ["--readonly"]
    reports: list[Report] = []
    fetched_bytes = count_reads(volume)
    patience_s = stall_timeout_s + job.quiet_s
    with (
        open(memfd_create("job"), "w+b") as job_file,
        open(memfd_create("messages"), "w+b") as messages,
    ):
        job_file.write(job.text.encode())
        job_file.seek(0)
        streams: dict[str, Any] = {"stdin": job_file, "stdout": subprocess.PIPE, "stderr": messages}
        with child([*command, "-"], folder=folder, **streams) as process:
            try:
                for report in _follow(process, patience_s):
                    reports.append(report)
                    on_report(report)
                process.wait(stall_timeout_s)
            except (TimeoutError, subprocess.TimeoutExpired):
                raise hung_mount(os.path.dirname(folder), patience_s) from None
        messages.seek(0)
        return FioOutcome(
            return_code=process.returncode,
            reports=reports,
            messages=messages.read().decode(errors="replace"),
            fetched_bytes=fetched_bytes(),
        )


def _follow(process: subprocess.Popen[bytes], patience_s: float) -> Iterator[Report]:
    """fio goes on reporting while its I/O hangs, so only moved bytes count as a sign of life."""
    assert process.stdout is not None
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    pending, moved_bytes, deadline = b"", 0.0, time.monotonic() + patience_s
    while (left_s := deadline - time.monotonic()) > 0 and poller.poll(left_s * 1000):
        chunk = os.read(process.stdout.fileno(), 1 << 20)
        whole, mark, pending = (pending + chunk).rpartition(_END_OF_REPORT)
        for report in reports_in((whole + mark).decode(errors="replace"), "fio's output"):
            if report.byte_count != moved_bytes:
                moved_bytes, deadline = report.byte_count, time.monotonic() + patience_s
            yield report
        if not chunk:
            return
    raise TimeoutError
