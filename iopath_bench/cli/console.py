"""Standard output and standard error, and the one way from an error to a message."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType

from iopath_bench.core import redaction
from iopath_bench.core.errors import InputError, IopathError
from iopath_bench.report.text import printable

BAD_INPUT, NOT_MEASURED, INTERRUPTED = 2, 3, 130
_MAX_WIDTH = 100


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    has_a_width = made.is_terminal or "COLUMNS" in os.environ
    made.width = min(made.width, _MAX_WIDTH) if has_a_width else _MAX_WIDTH
    return made


def show(renderable: RenderableType, *, stderr: bool = False) -> None:
    output = console(stderr=stderr)
    with output.capture() as capture:
        output.print(renderable)
    with _closed_pipe_ignored():
        output.file.write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))


def show_bytes(content: bytes) -> None:
    with _closed_pipe_ignored():
        sys.stdout.buffer.write(content)


def tell(line: str) -> None:
    sys.stderr.write(f"{printable(line)}\n")


def guarded(action: Callable[[], int | None]) -> int:
    """Returns its exit code, whatever happens."""
    try:
        return action() or 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except IopathError as error:
        _complain(redaction.error_text(error.message), error.hint)
        return BAD_INPUT if isinstance(error, InputError) else NOT_MEASURED
    except Exception as error:  # a bug must not exit 1, which says that a check failed
        if os.environ.get("IOPATH_DEBUG"):
            traceback.print_exc()
        _complain(
            f"iopath itself failed with {type(error).__name__}: {redaction.error_text(str(error))}",
            "please report this, with the output of the same command under IOPATH_DEBUG=1.",
        )
        return NOT_MEASURED


def _complain(message: str, hint: str | None) -> None:
    tell(f"error: {message}")
    if hint:
        tell(f"hint:  {hint}")


@contextmanager
def _closed_pipe_ignored() -> Iterator[None]:
    """`iopath … | head` must still exit with the verdict."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
