"""Runs one job in a fresh worker, and turns its crash or hang into a plain error."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from iopath_bench.core import units
from iopath_bench.core.errors import (
    InputError,
    MeasurementError,
    OutOfMemoryError,
    UnsupportedError,
)
from iopath_bench.process.children import child, how_it_ended, lines_from, own_environment
from iopath_bench.process.memfd import memfd_create
from iopath_bench.process.messages import Activity, Done, Failed, Job, Message, decode, encode
from iopath_bench.process.scratch import scratch_folder

_STANDARD_ERROR = 2
_ERRORS = {
    "input": InputError,
    "machine": MeasurementError,
    "memory": OutOfMemoryError,
    "unsupported": UnsupportedError,
}
_DEBUG_HINT = "set IOPATH_DEBUG=1 to see the worker's own output."


def run_worker(
    job: Job,
    *,
    stall_timeout_s: float,
    on_progress: Callable[[str, str], None],
    on_result: Callable[[Message], None] = lambda _result: None,
    on_start: Callable[[int], None] = lambda _pid: None,
    launcher: Sequence[str] = (),
) -> list[Message]:
    """`launcher` is the start of a command, such as torchrun's, that runs the worker."""
    with ExitStack() as stack:
        home = None
        if not job.runs_user_code:
            folder = scratch_folder(tempfile.gettempdir(), create=False, timeout_s=stall_timeout_s)
            home = stack.enter_context(folder).path
        request = stack.enter_context(open(memfd_create("job"), "w+b"))
        request.write(encode(job))
        request.flush()
        events, write_end = os.pipe()
        for end in (events, write_end):
            stack.callback(os.close, end)
        # By path, since torchrun passes no descriptor on.
        paths = [f"/proc/{os.getpid()}/fd/{number}" for number in (request.fileno(), write_end)]
        output = _STANDARD_ERROR if os.environ.get("IOPATH_DEBUG") else subprocess.DEVNULL
        # -P keeps a user's `torch.py` in the working folder from being imported.
        command = [*launcher, sys.executable, "-P", "-m", "iopath_bench.process", *paths]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = stack.enter_context(child(command, env=_environment(home), **streams))
        on_start(process.pid)
        return _relay(_events(events, process, stall_timeout_s), on_progress, on_result)


def _environment(home: str | None) -> dict[str, str]:
    """Whatever the frameworks leave behind lands in `home`, which goes however the run ends."""
    environment = own_environment()
    if home:
        environment |= {"TMPDIR": home, "KERAS_HOME": home, "KERAS_BACKEND": "tensorflow"}
    return environment


def _relay(
    events: Iterator[Message],
    on_progress: Callable[[str, str], None],
    on_result: Callable[[Message], None],
) -> list[Message]:
    results = []
    while not isinstance(event := next(events), Done):
        if isinstance(event, Failed):
            raise _ERRORS[event.blame](event.message, event.hint)
        if isinstance(event, Activity):
            on_progress(event.doing, event.detail)
        else:
            on_result(event)
            results.append(event)
    return results


def _events(
    pipe: int, process: subprocess.Popen[bytes], stall_timeout_s: float
) -> Iterator[Message]:
    doing, heard_at = "starting", time.monotonic()

    def deadline() -> float:
        return heard_at + stall_timeout_s

    try:
        for line in lines_from(pipe, process, deadline):
            event = decode(line)
            doing = event.doing if isinstance(event, Activity) else doing
            yield event
            heard_at = time.monotonic()
    except TimeoutError:
        raise MeasurementError(
            f"the worker made no progress for {units.duration(stall_timeout_s)} while {doing}.",
            "look for a hung mount, GPU or loader process. If this node is only very slow, "
            "lower --batch-size, or raise stall_timeout_s in a profile.",
        ) from None
    raise _crash(process.returncode, doing)


def _crash(return_code: int, doing: str) -> MeasurementError:
    hints: dict[int, str] = {
        -signal.SIGKILL: "it most likely ran out of memory (`dmesg` names such kills): "
        "lower --batch-size or --workers, or raise the memory limit.",
        -signal.SIGBUS: "/dev/shm is most likely full: enlarge it, or lower --workers.",
    }
    message = f"the worker {how_it_ended(return_code)} while {doing}."
    return MeasurementError(message, hints.get(return_code, _DEBUG_HINT))
