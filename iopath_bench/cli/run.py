"""Runs one command: calls its function, presents the record, and exits with the verdict."""

import os
import resource
import signal
import sys
from contextlib import suppress
from pkgutil import resolve_name
from types import FrameType
from typing import Any, NoReturn

from typer import Exit

from iopath_bench.cli.commands import Command
from iopath_bench.cli.console import BAD_INPUT, INTERRUPTED, NOT_MEASURED, guarded
from iopath_bench.cli.inputs import Inputs
from iopath_bench.cli.outputs import Outputs
from iopath_bench.core.errors import CommandError
from iopath_bench.core.findings import Status
from iopath_bench.core.options import resolve
from iopath_bench.process.scratch import wait_for_cleanup

_EXIT_CODES: dict[Status, int] = {"pass": 0, "warn": 0, "fail": 1, "unknown": NOT_MEASURED}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(command: Command, values: dict[str, Any]) -> NoReturn:
    """`values` holds what the command line gave, by keyword."""
    outputs = Outputs(
        as_json="json" in values,
        brief="brief" in values,
        paths=values.get("out", ()),
        timeline=values.get("trace") if command.has_timeline else None,
        job=values.get("command", ()),
        keep=command.keeps_record(values.keys()),
    )
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    try:
        code = guarded(lambda: _measure(command, values, outputs))
        was_interrupted = code == INTERRUPTED
        if code != BAD_INPUT or outputs.job_exit_code is not None:
            code = guarded(lambda: outputs.present(was_interrupted)) or code
    finally:  # even with standard error closed
        _ignore_stop_signals()  # there is nothing left to stop, and the verdict must stand
        outputs.release()
        if outputs.job_exit_code is not None:
            _exit_as_the_job(outputs.job_exit_code)
    if was_interrupted:
        wait_for_cleanup()
    raise Exit(code)


def _measure(command: Command, values: dict[str, Any], outputs: Outputs) -> int:
    options = resolve(
        command.options, **values, kind=command.kind, output_to_stderr="json" in values
    )
    outputs.reserve(Inputs.of(options))
    function = resolve_name(command.function)
    try:
        record = outputs.record = function(
            **options.given, profile=options.profile, listener=outputs
        )
    except CommandError as error:
        outputs.job_ended(error.exit_code)
        raise
    finally:
        outputs.end_progress()
    return _EXIT_CODES[record.status]


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # Cleaning up takes a bounded time, and a second Ctrl-C must not cut it short.
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _exit_as_the_job(code: int) -> NoReturn:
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
        code = 128 - code  # the first process of a container is immune
    raise Exit(code)
