"""The one error boundary: from whatever happened to a short message and an exit code."""

import os
import signal
import traceback
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

import typer

from iopath_bench.cli.console import complain
from iopath_bench.cli.exit_codes import BAD_INPUT, INTERRUPTED, NOT_MEASURED
from iopath_bench.cli.outputs import Outputs
from iopath_bench.core import redaction
from iopath_bench.core.errors import InputError, IopathError
from iopath_bench.core.findings import Status
from iopath_bench.core.record import Record
from iopath_bench.process.scratch import wait_for_cleanup

_EXIT_CODES: dict[Status, int] = {"pass": 0, "warn": 0, "fail": 1, "unknown": NOT_MEASURED}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_command(command: Callable[[], Record], outputs: Outputs) -> NoReturn:
    interrupt_on_stop_signals()
    code = guarded(lambda: _measure(command, outputs))
    was_interrupted = code == INTERRUPTED
    if code != BAD_INPUT:
        code = guarded(outputs.present) or code
    _ignore_stop_signals()  # there is nothing left to stop, and the verdict must stand
    outputs.release()
    if was_interrupted:
        wait_for_cleanup()
    raise typer.Exit(code)


def _measure(command: Callable[[], Record], outputs: Outputs) -> int:
    with outputs:
        outputs.record = command()
    return _EXIT_CODES[outputs.record.status]


def guarded(action: Callable[[], int | None]) -> int:
    try:
        return action() or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except IopathError as error:
        complain(redaction.error_text(error.message), error.hint)
        return BAD_INPUT if isinstance(error, InputError) else NOT_MEASURED
    except Exception as error:  # a bug must not exit 1, which says that a check failed
        if os.environ.get("IOPATH_DEBUG"):
            traceback.print_exc()
        complain(
            f"iopath itself failed with {type(error).__name__}: {redaction.error_text(str(error))}",
            "please report this, with the output of the same command under IOPATH_DEBUG=1.",
        )
        return NOT_MEASURED


def interrupt_on_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    # Cleaning up takes a bounded time, and a second Ctrl-C must not cut it short.
    _ignore_stop_signals()
    raise KeyboardInterrupt


def _ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
