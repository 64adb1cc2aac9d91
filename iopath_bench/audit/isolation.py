"""Runs one probe in a process of its own, so that its hang or crash ends that probe alone."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from iopath_bench.audit import messages
from iopath_bench.audit.judge.checks import Probe
from iopath_bench.audit.judge.judged import Stop
from iopath_bench.core import units
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.process.children import child, how_it_ended, lines_from, own_environment
from iopath_bench.process.memfd import memfd_create

_DYING_S = 1
_DEBUG_HINT = "please report this, with the output of the same command under IOPATH_DEBUG=1."


@dataclass(frozen=True)
class Returned:
    record: Record | None
    """As it last stood."""
    stop: Stop | None


def run_apart(
    probe: Probe,
    profile: Profile,
    *,
    timeout_s: float,
    asks_nvml: bool,
    clock_origin_s: float,
    on_progress: Callable[[str, str], None],
) -> Returned:
    deadline = time.monotonic() + timeout_s
    record, doing = None, "starting"
    with open(memfd_create("probe"), "w+b") as request:
        request.write(messages.encode(messages.Request(probe, profile, asks_nvml, clock_origin_s)))
        request.seek(0)
        with child(
            [sys.executable, "-P", "-m", "iopath_bench.audit"],
            dying_s=_DYING_S,
            env=own_environment(),
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("IOPATH_DEBUG") else subprocess.DEVNULL,
        ) as process:
            assert process.stdout is not None
            try:
                for line in lines_from(process.stdout.fileno(), process, lambda: deadline):
                    match messages.decode_message(line):
                        case messages.Doing(doing, detail):
                            on_progress(doing, detail)
                        case messages.SoFar(latest):
                            record = latest
                        case messages.Ended(error, hint, is_not_installed):
                            stop = Stop(error, hint, is_not_installed) if error else None
                            return Returned(record, stop)
            except TimeoutError:
                return Returned(record, _overdue(probe, doing, timeout_s))
    reason = f"its process {how_it_ended(process.returncode)} while {doing}."
    return Returned(record, Stop(reason, _DEBUG_HINT))


def _overdue(probe: Probe, doing: str, timeout_s: float) -> Stop:
    return Stop(
        f"it had not ended after {units.duration(timeout_s)} ({doing}).",
        "look for a hung GPU or mount in `dmesg`. If this node is only slow, raise "
        f"audit.timeouts_s.{probe} and audit.time_limit_s in a profile.",
    )
