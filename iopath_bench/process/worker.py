"""Runs one job in a fresh worker, and turns its crash or hang into a plain error."""

import math
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from subprocess import DEVNULL, Popen

from iopath_bench.core import units
from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.children import (
    OWN_MODULE,
    child,
    how_it_ended,
    lines_from,
    own_environment,
)
from iopath_bench.process.failures import DEBUG_HINT, error_from
from iopath_bench.process.memfd import memfd_create
from iopath_bench.process.messages import Activity, Done, Failed, Job, Message, decode, encode
from iopath_bench.process.scratch import scratch_folder

_STANDARD_ERROR = 2
_SIGNAL_HINTS: dict[int, str] = {
    signal.SIGKILL: "it most likely ran out of memory (`dmesg` names such kills): "
    "lower --batch-size or --workers, or raise the memory limit.",
    signal.SIGBUS: "/dev/shm is most likely full: enlarge it, or lower --workers.",
}


class WorkerTimeoutError(MeasurementError):
    def __init__(self, doing: str, timeout_s: float) -> None:
        super().__init__(
            f"the worker made no progress for {units.duration(timeout_s)} while {doing}.",
            "look for a hung mount, GPU or loader process. If this node is only very slow, "
            "lower --batch-size, or raise stall_timeout_s in a profile.",
        )
        self.doing = doing


def run_worker(
    job: Job,
    *,
    stall_timeout_s: float,
    on_progress: Callable[[str, str], None],
    on_result: Callable[[Message], None] = lambda _result: None,
    on_start: Callable[[int], None] = lambda _pid: None,
    launcher: Sequence[str] = (),
    time_limit_s: float = math.inf,
) -> list[Message]:
    """`launcher` is the start of a command, such as torchrun's, that runs the worker."""
    doing, results = "starting", list[Message]()
    with _started(job, launcher, stall_timeout_s) as (process, pipe):
        on_start(process.pid)
        began_s = heard_s = time.monotonic()

        def deadline() -> float:
            return min(heard_s + stall_timeout_s, began_s + time_limit_s)

        try:
            for line in lines_from(pipe, process, deadline):
                match message := decode(line):
                    case Done():
                        return results
                    case Failed():
                        raise error_from(message)
                    case Activity(doing, detail):
                        on_progress(doing, detail)
                    case _:
                        on_result(message)
                        results.append(message)
                heard_s = time.monotonic()
        except TimeoutError:
            raise WorkerTimeoutError(doing, stall_timeout_s) from None
    raise MeasurementError(
        f"the worker {how_it_ended(process.returncode)} while {doing}.",
        _SIGNAL_HINTS.get(-process.returncode, DEBUG_HINT),
    )


@contextmanager
def _started(
    job: Job, launcher: Sequence[str], timeout_s: float
) -> Iterator[tuple[Popen[bytes], int]]:
    """Yields the worker, and the pipe on which it answers."""
    with ExitStack() as stack:
        environment = own_environment()
        if job.needs_tmpdir and not job.runs_user_code:
            # Whatever the frameworks leave behind lands here, and goes however the run ends.
            folder = scratch_folder(tempfile.gettempdir(), create=False, timeout_s=timeout_s)
            home = stack.enter_context(folder).path
            environment |= {"TMPDIR": home, "KERAS_HOME": home, "KERAS_BACKEND": "tensorflow"}
        request = stack.enter_context(open(memfd_create("job"), "w+b"))
        request.write(encode(job))
        request.flush()
        read_end, write_end = os.pipe()
        for end in (read_end, write_end):
            stack.callback(os.close, end)
        # By path, since torchrun passes no descriptor on.
        paths = [f"/proc/{os.getpid()}/fd/{number}" for number in (request.fileno(), write_end)]
        command = [*launcher, *OWN_MODULE, "iopath_bench.process", *paths]
        output = _STANDARD_ERROR if os.environ.get("IOPATH_DEBUG") else DEVNULL
        with child(
            command,
            dying_s=job.exit_wait_s,
            env=environment,
            stdin=DEVNULL,
            stdout=output,
            stderr=output,
        ) as process:
            yield process, read_end
