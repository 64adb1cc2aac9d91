"""Where a command's record goes: the terminal, standard output, and files."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from iopath_bench.cli.console import guarded, show, show_bytes, tell
from iopath_bench.cli.inputs import Inputs, identity
from iopath_bench.cli.output_file import STANDARD_OUTPUT, OutputFile
from iopath_bench.cli.progress import Progress
from iopath_bench.cli.reports import TIMELINE, view_of
from iopath_bench.core import redaction
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import encode_record, save_record
from iopath_bench.report.findings import verdict_line
from iopath_bench.report.formats import extension_of
from iopath_bench.report.terminal import draw
from iopath_bench.system.run import Listener


@dataclass
class Outputs(Listener):
    as_json: bool = False
    brief: bool = False
    paths: Sequence[str] = ()
    timeline: str | None = None
    job: Sequence[str] = ()
    """A watched command. Standard output and the exit code are then its own."""
    keep: bool = False
    """Save the record even where no file is named, as it took time to measure."""

    record: Record | None = None
    job_exit_code: int | None = None
    _files: list[OutputFile] = field(default_factory=list)
    _reservations: ExitStack = field(default_factory=ExitStack)
    _progress: Progress = field(default_factory=Progress)
    _kept: Path | None = None
    _has_presented: bool = False

    def reserve(self, inputs: Inputs) -> None:
        """Checks the files now, and not after minutes of measuring."""
        wanted = [OutputFile(Path(path), extension_of(path)) for path in self.paths]
        wanted += [OutputFile(Path(self.timeline), TIMELINE)] if self.timeline else []
        distinct: dict[object, OutputFile] = {}
        for file in wanted:
            if (
                distinct.setdefault(identity(file.path), file).format != file.format
                or (self.as_json and file.descriptor == STANDARD_OUTPUT)
                or (not file.is_a_stream and inputs.include(file.path))
            ):
                raise InputError(
                    f"cannot write {file.path}: the command also has another use for that file.",
                    "give each output a file of its own.",
                )
        self._files = list(distinct.values())
        for file in self._files:
            file.reserve(self._reservations)

    def release(self) -> None:
        """Lets other runs write to these files."""
        self._reservations.close()

    def progress(self, doing: str, detail: str = "") -> None:
        if not self.brief:
            self._progress.update(doing, detail)

    def refresh(self, record: Record) -> None:
        if not self.brief:
            self._progress.redraw(draw(view_of(record)))

    def end_progress(self) -> None:
        self._progress.close()

    def job_ended(self, exit_code: int) -> None:
        self.job_exit_code = exit_code

    def checkpoint(self, record: Record) -> None:
        own_words = sys.argv[1 : len(sys.argv) - len(self.job)]  # the job's may hold secrets
        record.arguments = redaction.arguments(own_words)
        self.record = record
        if _holds_measurements(record):
            files = [one for one in self._files if one.format == ".json" and not one.is_a_stream]
            with suppress(OSError):  # a full disk must not end the run; `present` reports it
                for file in files:
                    file.save(record)
                if self.keep and not files:
                    self._keep_record(record)
        if self.job and record.complete and self.job_exit_code is None:
            guarded(self.present)  # --duration is over, and the job is not

    def present(self, was_interrupted: bool = False) -> None:
        record = self.record
        if record is None or self._has_presented:
            return
        self._has_presented = True
        stdout_is_taken = bool(self.job) or STANDARD_OUTPUT in (f.descriptor for f in self._files)
        if self.as_json:
            show_bytes(encode_record(record))
        elif self.brief and stdout_is_taken:
            tell(verdict_line(record, view_of(record)))
        elif self.brief:
            show_bytes(f"{verdict_line(record, view_of(record))}\n".encode())
        elif record.complete or _holds_measurements(record):
            show(draw(view_of(record)), stderr=stdout_is_taken)
        self._save(record, spare_earlier=was_interrupted and not _holds_measurements(record))

    def _save(self, record: Record, spare_earlier: bool) -> None:
        written, failures = [], []
        for file in self._files:
            if spare_earlier and file.path.exists():
                tell(f"Nothing was measured, so {shlex.quote(str(file.path))} is unchanged.")
                continue
            try:
                file.save(record)
                written.append(file.path)
            except OSError as error:
                failures.append(f"{file.path}: {error.strerror}")
        if failures:
            with suppress(OSError):
                self._keep_record(record)
        if saved := [*([] if failures or self.brief else written), *filter(None, [self._kept])]:
            tell(f"Saved {', '.join(shlex.quote(str(path)) for path in saved)}")
        if failures:
            raise MeasurementError(f"cannot write {'; '.join(failures)}.")

    def _keep_record(self, record: Record) -> None:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "iopath")
        started = datetime.fromisoformat(record.started_at)
        path = folder / f"{record.command}-{started:%Y%m%d-%H%M%S}-{os.getpid()}.json"
        folder.mkdir(parents=True, exist_ok=True)
        save_record(record, path)
        self._kept = path


def _holds_measurements(record: Record) -> bool:
    return any(case.attempts for case in record.benchmarks) or bool(
        record.checks or record.links or record.storage or record.feed or record.timeline
    )
