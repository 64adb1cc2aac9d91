"""Runs that load the same cores, GPU or drive would slow each other, so they take turns."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from iopath_bench.core import units
from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.children import BARE_PYTHON, output_of
from iopath_bench.system.claims import Claim, claim_on, hold, is_the_same_thing, standing_claims
from iopath_bench.system.gpu import visible_gpus
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.run import Run
from iopath_bench.system.volume import read_volume

MAX_WAIT_S = 600
_POLL_S = 0.2
_RESOLVE_TIMEOUT_S = 2
_RESOLVE = "import os, sys; os.write(1, os.fsencode(os.path.realpath(sys.argv[1])))"
_ALL_CORES, _SOME_CORES = "all_cores", "some_cores"
_NOUNS = {_ALL_CORES: "CPU cores", _SOME_CORES: "CPU cores", "gpu": "GPU", "disk": "disk"}


@contextmanager
def taking_turn(
    run: Run,
    *,
    all_cores: bool = False,
    gpus: bool = False,
    folder: str | Path | None = None,
    max_wait_s: float = MAX_WAIT_S,
) -> Iterator[None]:
    """Waits until no other run loads the same parts, and keeps later runs waiting.

    With `all_cores`, the work can keep every allowed core busy; any work needs some of them.
    `gpus` are those that CUDA shows. `folder` stands for the drives under it.
    """
    if any(one.pid == os.getppid() and one.kind in _NOUNS for one in standing_claims()):
        yield  # a probe of an audit, which took the turn for it
        return
    parts = {(_ALL_CORES if all_cores else _SOME_CORES, "")}
    if gpus and run.record.machine:
        parts |= {("gpu", name) for name in _gpus(run.record.machine)}
    if folder is not None:
        parts |= {("disk", name) for name in _drives(folder)}
    claims = [claim_on(kind, (_group(), name), run.record.command) for kind, name in parts]
    deadline = time.monotonic() + max_wait_s
    with ExitStack() as stack:
        while rival := hold(claims, stack, _slow_each_other):
            other = f"iopath {rival.command} (process {rival.pid})"
            if time.monotonic() >= deadline:
                raise MeasurementError(
                    f"{other} was still using the same {_NOUNS[rival.kind]} after "
                    f"{units.duration(max(0, max_wait_s))}, and the runs would slow each other.",
                    "run this again when that one has ended.",
                )
            run.progress(f"waiting for {other}, which is using the same {_NOUNS[rival.kind]}")
            time.sleep(_POLL_S)
        yield


def _group() -> str:
    """Runs that were given a state folder of their own do not wait for the rest."""
    folder = os.path.normpath(os.environ.get("XDG_STATE_HOME") or "/.local/state")
    return "" if folder.endswith("/.local/state") else folder


def _slow_each_other(own: Claim, other: Claim) -> bool:
    kinds = {own.kind, other.kind}
    if not kinds <= {_ALL_CORES, _SOME_CORES}:
        return is_the_same_thing(own, other)
    return _ALL_CORES in kinds and own.key == other.key and _shares_cores_with(other.pid)


def _shares_cores_with(pid: int) -> bool:
    with suppress(OSError):
        return not os.sched_getaffinity(0).isdisjoint(os.sched_getaffinity(pid))
    return True


def _gpus(machine: Machine) -> list[str]:
    """By address where NVML gives it: in two of Slurm's jobs, GPU 0 is not the same card."""
    if not has_gpu(machine):
        return []
    addresses = {str(index): gpu.address for index, gpu in enumerate(machine.gpus or ())}
    return [addresses.get(name) or name for name in visible_gpus(len(addresses) or 1)]


def _drives(folder: str | Path) -> list[str]:
    path = None if "\0" in str(folder) else _real_path(os.path.expanduser(folder))
    if path is None or (volume := read_volume(path)) is None:
        return []
    return [drive.name for drive in volume.drives] or [f"{volume.source} {volume.mount_point}"]


def _real_path(path: str) -> str | None:
    """Found by a child, since a hung mount would block this process."""
    found = output_of([*BARE_PYTHON, "-c", _RESOLVE, path], _RESOLVE_TIMEOUT_S)
    return os.fsdecode(found) if found else None
