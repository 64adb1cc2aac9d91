"""A folder of iopath's own, which is gone afterwards however the run ends."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, IopathError, MeasurementError
from iopath_bench.process.children import BARE_PYTHON, keeper

_KEEPER = str(Path(__file__).with_name("scratch_keeper.py"))
_CLEANUP_S = 10  # on a hung mount, a keeper never ends


@dataclass(frozen=True)
class Scratch:
    path: str
    """With symlinks resolved."""
    free_bytes: int | None
    """`None` where the file system states no size, as ramfs and some FUSE ones."""
    free_files: int | None


def default_scratch() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "iopath")


@contextmanager
def scratch_folder(parent: str | Path, *, create: bool, timeout_s: float) -> Iterator[Scratch]:
    owners = map(_owner_mark, (os.getpid(), os.getppid()))  # an audit's probe, and that audit
    command = [*BARE_PYTHON, _KEEPER, str(parent), *["--create"] * create, *owners]
    with ExitStack() as stack:
        try:
            answer = json.loads(stack.enter_context(keeper(command, timeout_s)) or "{}")
        except TimeoutError:
            raise hung_mount(parent, timeout_s) from None
        if "path" not in answer:
            raise _refusal(parent, answer.get("errno") or errno.EIO)
        yield Scratch(**answer)


def wait_for_cleanup() -> None:
    """After a signal: a container or a scheduler kills the keepers as soon as iopath has exited."""
    import psutil  # here, as only an interrupted run needs it

    mark, deadline = _owner_mark(os.getpid()), time.monotonic() + _CLEANUP_S
    while time.monotonic() < deadline and any(
        mark in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])
    ):
        time.sleep(0.05)


def _owner_mark(pid: int) -> str:
    return f"--scratch-of={pid}"


def hung_mount(path: str | Path, timeout_s: float) -> MeasurementError:
    return MeasurementError(
        f"the file system under {path} did not answer for {units.duration(timeout_s)}.",
        "check the mount and its server; if it is only slow, raise stall_timeout_s in a profile.",
    )


def _refusal(parent: str | Path, code: int) -> IopathError:
    match code:
        case errno.ENOENT:
            return InputError(f"{parent} does not exist.", "give a folder that does.")
        case errno.ENOTDIR | errno.EEXIST:
            return InputError(
                f"{parent} is not a folder.",
                "iopath never touches a device or a file of yours: give a folder on that storage.",
            )
        case errno.ENOSPC | errno.EDQUOT:
            hint = "free some space there, or choose another folder."
        case _:
            hint = "choose a folder on the same storage that you may write to."
    return MeasurementError(f"cannot make a scratch folder in {parent}: {os.strerror(code)}.", hint)
