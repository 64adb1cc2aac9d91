"""What every command shares: a clock, a record that is always whole, and someone to tell."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec

from iopath_bench.core import redaction
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.findings import Finding, overall_status
from iopath_bench.core.record import FORMAT, Record
from iopath_bench.core.version import __version__
from iopath_bench.system import gpu
from iopath_bench.system.record.machine import Machine


class Listener:
    """Override these to follow a command as it runs."""

    clock_origin_s: float | None = None
    """Where the command is part of a longer run: when that began, by `time.monotonic`."""

    def progress(self, doing: str, detail: str = "") -> None:
        pass

    def checkpoint(self, record: Record) -> None:
        """Called after each measurement, and once more when the run ends, however it ends."""

    def refresh(self, record: Record) -> None:
        """While the node is watched: a record of the latest moment alone."""

    def job_ended(self, exit_code: int) -> None:
        """Called for a watched command, even if the watching itself has failed."""


class Run:
    def __init__(self, record: Record, listener: Listener, began_s: float) -> None:
        self.record = record
        self.progress = listener.progress
        self.clock_origin_s = began_s
        self._listener = listener

    def now(self) -> float:
        return round(time.monotonic() - self.clock_origin_s, 6)

    def add(self, findings: Iterable[Finding]) -> None:
        self.record.findings += findings

    def checkpoint(self) -> None:
        status = overall_status(self.record.findings)
        self.record.status = status if self.record.complete or status == "fail" else "unknown"
        self.record.duration_s = self.now()
        self._listener.checkpoint(self.record)


@contextmanager
def recording(
    command: str,
    settings: object,
    listener: Listener | None,
    *,
    source: str | None = None,
    began_s: float | None = None,
    asks_driver: bool = True,
) -> Iterator[Run]:
    """`source` names a saved file that is judged in place of this machine."""
    record = Record(
        format=FORMAT,
        version=__version__,
        command=command,
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=redaction.settings(msgspec.to_builtins(settings)),
        source=source,
        machine=None if source else _this_machine(asks_driver),
    )
    listener = listener or Listener()
    run = Run(record, listener, began_s or listener.clock_origin_s or time.monotonic())
    try:
        yield run
    except MeasurementError as error:
        _stop_early(run, "run.failed", redaction.error_text(error.message), error.hint)
        raise
    except KeyboardInterrupt:
        _stop_early(run, "run.interrupted", "interrupted before it finished.", None)
        raise
    if record.machine:
        run.add(gpu.timeout_findings())
    record.complete = True
    run.checkpoint()


def _this_machine(asks_driver: bool) -> Machine:
    from iopath_bench.system.machine import read_machine  # saved text needs none of it

    return read_machine(asks_driver=asks_driver)


def _stop_early(run: Run, finding_id: str, message: str, fix: str | None) -> None:
    subject = run.record.command
    run.add([Finding(finding_id, "unknown", subject, message, fix)])
    run.checkpoint()


def not_measured(finding_id: str, subject: str, reason: str, fix: str | None = None) -> Finding:
    """For a part that the command can do without."""
    message = f"not measured: {redaction.error_text(reason)}"
    return Finding(finding_id, "unknown", subject, message, fix, advisory=True)
