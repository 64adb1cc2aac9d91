"""Carries a worker's error to its parent, as a cause and a remedy."""

import re

from iopath_bench.core.errors import (
    InputError,
    IopathError,
    MeasurementError,
    NotInstalledError,
    OutOfMemoryError,
    UnsupportedError,
)
from iopath_bench.core.redaction import error_text
from iopath_bench.process.messages import Blame, Failed

DEBUG_HINT = "set IOPATH_DEBUG=1 to see the worker's own output."
_ERRORS: dict[Blame, type[IopathError]] = {
    "input": InputError,
    "memory": OutOfMemoryError,
    "not-installed": NotInstalledError,
    "unsupported": UnsupportedError,
    "machine": MeasurementError,
}
_MAX_QUOTED = 200
_OUT_OF_MEMORY = "ran out of memory."
# The frameworks re-raise a loader process's error as text, so text is all there is to match.
_KNOWN_CAUSES = (
    (
        # In torch's own words: a GPU kernel has "shared memory" too, of another kind.
        r"signal: Bus error|/torch_\d+_\d+|unable to (allocate|open) shared memory",
        "the loader ran out of shared memory (/dev/shm).",
        "enlarge it (Docker: --shm-size; Kubernetes: a Memory emptyDir at /dev/shm), "
        "or lower --workers or --batch-size.",
    ),
    (
        r"OutOfMemoryError|(CUDA|HIP|MUSA)( error:)? out of memory|"
        r"OOM when allocating.*GPU|ALLOC_FAILED",
        "the GPU ran out of memory.",
        "lower --batch-size, or stop the other processes that `nvidia-smi` lists.",
    ),
    (
        r"\b(_Array)?MemoryError|can't allocate memory|Cannot allocate memory|"
        r"bad_alloc|OOM when allocating",
        "the machine ran out of memory.",
        "lower --batch-size or --workers.",
    ),
    (
        r"killed by signal: Killed",
        "a loader process was killed, most likely for lack of memory.",
        "lower --workers or --batch-size, or raise the memory limit; `dmesg` names such kills.",
    ),
    (
        r"Too many open files",
        "the loader ran out of file descriptors.",
        "raise the limit with `ulimit -n 65536`, or lower --workers.",
    ),
)


def explain(error: Exception) -> Failed:
    if isinstance(error, IopathError):
        blames = (blame for blame, kind in _ERRORS.items() if isinstance(error, kind))
        return Failed(next(blames, "machine"), error_text(_unwrapped(error.message)), error.hint)
    if known := known_cause(error):
        return known
    last_line = error_text((str(error).strip().splitlines() or [""])[-1])[:_MAX_QUOTED]
    return Failed(
        "machine",
        f"the worker failed with {type(error).__name__}: {last_line.rstrip('.')}.",
        DEBUG_HINT,
    )


def error_from(failed: Failed) -> IopathError:
    return _ERRORS[failed.blame](failed.message, failed.hint)


def _unwrapped(message: str) -> str:
    """A DataLoader raises its worker's error again, with the whole traceback as its message."""
    if not re.match(r"Caught \w+ in ", message):
        return message
    return message.strip().splitlines()[-1].partition(": ")[2]


def known_cause(error: BaseException) -> Failed | None:
    text = _whole_chain(error)
    for pattern, message, hint in _KNOWN_CAUSES:
        if re.search(pattern, text):
            return Failed(
                "memory" if message.endswith(_OUT_OF_MEMORY) else "machine", message, hint
            )
    return None


def _whole_chain(error: BaseException | None) -> str:
    if error is None:
        return ""
    return f"{type(error).__name__}: {error}\n{_whole_chain(error.__cause__)}"
