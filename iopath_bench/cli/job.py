"""`watch -- COMMAND`: standard output and the exit code are the job's."""

import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import typer

from iopath_bench.cli.boundary import guarded, interrupt_on_stop_signals
from iopath_bench.cli.inputs import Inputs
from iopath_bench.cli.outputs import Outputs
from iopath_bench.core.errors import CommandError
from iopath_bench.core.record import Record
from iopath_bench.core.textfile import STANDARD_INPUT
from iopath_bench.system.run import Listener


class JobOutputs(Outputs):
    def __init__(
        self,
        command: list[str],
        *,
        as_json: bool,
        files: list[Path] | None,
        trace: Path | None,
        brief: bool,
    ) -> None:
        inputs = Inputs(files=[STANDARD_INPUT], job=command)
        super().__init__(
            as_json=as_json, files=files, trace=trace, inputs=inputs, brief=brief, keep=True
        )
        self.arguments = sys.argv[1 : -len(command)]  # the command's may hold secrets
        self.reports_on_stderr = True
        self.exit_code: int | None = None
        self._has_presented = False

    def job_ended(self, exit_code: int) -> None:
        self.exit_code = exit_code

    def checkpoint(self, record: Record) -> None:
        super().checkpoint(record)
        if record.complete and self.exit_code is None:  # --duration is over, and the job is not
            guarded(self.present)

    def present(self) -> None:
        if not self._has_presented:
            self._has_presented = True
            super().present()


def run_job(watching: Callable[[Listener], Record], outputs: JobOutputs) -> NoReturn:
    def watch() -> None:
        try:
            with outputs:
                watching(outputs)
        except CommandError as error:
            outputs.exit_code = error.exit_code
            raise

    interrupt_on_stop_signals()
    own_code = 1
    try:
        own_code = guarded(watch)
        guarded(outputs.present)
    finally:  # even with standard error closed
        outputs.release()
        _exit_as(own_code if outputs.exit_code is None else outputs.exit_code)


def _exit_as(code: int) -> NoReturn:
    """A shell or a scheduler tells death by a signal from any exit code."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # or Python would try again as it exits, and change the code to 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would replace the job's own dump
        with suppress(OSError, ValueError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise typer.Exit(
        code if code >= 0 else 128 - code
    )  # the first process of a container is immune
