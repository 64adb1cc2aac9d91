"""Where a command's record goes: the terminal, standard output, and files."""

import os
import shlex
import sys
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from iopath_bench.cli.console import show, show_bytes, tell
from iopath_bench.cli.inputs import Inputs, files_in_settings, identity
from iopath_bench.cli.output_file import STANDARD_OUTPUT, OutputFile
from iopath_bench.cli.progress import Progress
from iopath_bench.core import redaction
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import encode_record, save_record
from iopath_bench.pipeline.report.trace import render_trace
from iopath_bench.report.compose import compose, verdict_line
from iopath_bench.report.formats import renderer_for
from iopath_bench.report.terminal import draw
from iopath_bench.system.run import Listener


class Outputs(Listener):
    def __init__(
        self,
        *,
        as_json: bool,
        files: list[Path] | None,
        trace: Path | None,
        inputs: Inputs,
        brief: bool = False,
        keep: bool = False,
    ) -> None:
        """With `keep`, the record is saved even when no file is named: it took time to measure."""
        self.record: Record | None = None
        self.arguments = sys.argv[1:]
        self.reports_on_stderr = False
        self._as_json = as_json
        self._brief = brief
        self._paths = files or []
        self._trace = trace
        self._inputs = inputs
        self._files: list[OutputFile] = []
        self._reservations = ExitStack()
        self._keep = keep
        self._kept: Path | None = None
        self._was_interrupted = False
        self._progress = Progress()

    def __enter__(self) -> Self:
        """Checks the files now, and not after minutes of measuring."""
        wanted = [OutputFile(path, renderer_for(path.name)) for path in self._paths]
        wanted += [OutputFile(self._trace, render_trace)] if self._trace else []
        distinct: dict[object, OutputFile] = {}
        for file in wanted:
            if distinct.setdefault(identity(file.path), file).render is not file.render:
                raise _another_use(file.path)
            if file.descriptor == STANDARD_OUTPUT:
                if self._as_json:
                    raise _another_use(file.path)
                self.reports_on_stderr = True
        self._files = list(distinct.values())
        self._refuse_to_replace(self._inputs)
        for file in self._files:
            file.reserve(self._reservations)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._was_interrupted = isinstance(error, KeyboardInterrupt)
        self._progress.close()

    def release(self) -> None:
        """Lets other runs write to these files."""
        self._reservations.close()

    def started(self, record: Record) -> None:
        self._refuse_to_replace(Inputs(files=files_in_settings(record.settings)))

    def _refuse_to_replace(self, inputs: Inputs) -> None:
        if path := inputs.first_among([file.path for file in self._files if not file.is_a_stream]):
            raise _another_use(path)

    def progress(self, doing: str, detail: str = "") -> None:
        if not self._brief:
            self._progress.update(doing, detail)

    def refresh(self, record: Record) -> None:
        if not self._brief:
            self._progress.redraw(draw(compose(record)))

    def checkpoint(self, record: Record) -> None:
        record.arguments = redaction.arguments(self.arguments)
        self.record = record
        if _holds_measurements(record):
            records = [f for f in self._files if f.render is encode_record and not f.is_a_stream]
            with suppress(OSError):  # a full disk must not end the run; `present` reports it
                for file in records:
                    file.save(record)
                if self._keep and not records:
                    self._keep_record(record)

    def present(self) -> None:
        record = self.record
        if record is None:
            return
        if self._as_json:
            show_bytes(encode_record(record))
        elif self._brief and self.reports_on_stderr:
            tell(verdict_line(record))
        elif self._brief:
            show_bytes(f"{verdict_line(record)}\n".encode())
        elif record.complete or _holds_measurements(record):
            show(draw(compose(record)), stderr=self.reports_on_stderr)
        self._save(record)

    def _save(self, record: Record) -> None:
        files = list(self._files)
        if self._was_interrupted and not _holds_measurements(record):
            for file in (file for file in self._files if file.path.exists()):
                files.remove(file)
                tell(f"Nothing was measured, so {shlex.quote(str(file.path))} is unchanged.")
        paths = [file.path for file in files]
        failures = list(filter(None, (_try_saving(file, record) for file in files)))
        if failures:
            with suppress(OSError):
                self._keep_record(record)
        saved = [*([] if failures or self._brief else paths), *filter(None, [self._kept])]
        if saved:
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


def _another_use(path: Path) -> InputError:
    return InputError(
        f"cannot write {path}: the command also has another use for that file.",
        "give each output a file of its own.",
    )


def _try_saving(file: OutputFile, record: Record) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        file.save(record)
    except OSError as error:
        return f"{file.path}: {error.strerror}"
    return None
