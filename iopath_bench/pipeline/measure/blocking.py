"""What a job's threads are waiting for at this instant, and on which files."""

import os
import platform
from typing import Literal

from iopath_bench.system import attributes
from iopath_bench.system.sampling.process_tree import Process

State = Literal["running", "blocked", "opening", "asleep"]

# A wait for a file's server can show as ordinary sleep (S) or as idle (I). The system call tells,
# but only an ancestor or root may read it. These kernel functions tell anyone.
_REMOTE_WAITS = (
    *("request_wait_answer", "fuse_", "p9_client"),
    *("ptlrpc_", "osc_", "cl_sync_io", "ldlm_", "obd_get_mod_rpc_slot"),  # Lustre
    *("SocketTk_poll", "IBVSocket_", "__IBVSocket_"),  # BeeGFS
)
# Such a sleep, in a call on a path, can also be for a named pipe or a device.
_PIPE_WAITS = ("pipe_", "fifo_", "wait_for_partner")
_NOT_STORAGE = ("/dev/", "/proc/", "/sys/")
# These show as disk sleep, and are waits for a lock or for a driver.
_OTHER_WAITS = ("mmap", "vma_", "rwsem", "rcu", "fork", "kernel_clone", "nv_", "os_acquire", "uvm_")
# System calls: the reads; the writes and syncs; and the opens, stats and listings.
_READS, _WRITES, _OPENS = {
    "x86_64": ({0, 17, 19, 295, 327}, {1, 18, 20, 74, 75}, {2, 4, 6, 21, 217, 257, 262, 332, 437}),
    "aarch64": ({63, 65, 67, 69, 286}, {64, 66, 68, 82, 83}, {48, 56, 61, 79, 291, 437}),
}.get(platform.machine(), (set(), set(), set()))
_PAGE_FAULT = "-1"  # what stands for the call's number outside any call


class Blocking:
    def __init__(self) -> None:
        self._files: list[str] = []
        self._not_asleep: dict[int, list[int]] = {}

    def sample(self, processes: list[Process], elapsed_s: float) -> list[str]:
        """Takes each thread's present state for that of the time gone by, and adds it to `used`.

        Returns the files that threads were found waiting to read.
        """
        self._files = []
        before, self._not_asleep = self._not_asleep, {}
        for process in processes:
            # One that slept, and has not run since, still sleeps.
            tids = {*process.threads_cpu_s, *before.get(process.pid, ())}
            states = {tid: self._state(process.pid, tid) for tid in tids}
            self._not_asleep[process.pid] = [tid for tid in tids if states[tid] != "asleep"]
            found = list(states.values())
            process.used |= {
                "alive_s": elapsed_s,
                "blocked_s": elapsed_s * (found.count("blocked") + found.count("opening")),
                "opening_s": elapsed_s * found.count("opening"),
                "asleep_s": elapsed_s * (states.get(process.pid, "asleep") == "asleep"),
            }
        return self._files

    def _state(self, pid: int, tid: int) -> State:
        folder = f"/proc/{pid}/task/{tid}"
        letter = (attributes.read(f"{folder}/stat") or "").rpartition(") ")[2][:1]
        if letter not in ("D", "I", "S"):
            return "running" if letter == "R" else "asleep"
        function = attributes.read(f"{folder}/wchan") or ""
        if any(part in function for part in _PIPE_WAITS):
            return "asleep"
        number, _, arguments = (attributes.read(f"{folder}/syscall") or "").partition(" ")
        call = int(number) if number.isdecimal() else None
        if call in _OPENS:
            return "opening"
        is_sleep = letter == "S" and not function.startswith(_REMOTE_WAITS)
        if call in _READS or call in _WRITES:
            path = _path_of(pid, arguments)
            if path is None:
                return "asleep" if is_sleep else "blocked"
            if not path.startswith("/") or (is_sleep and path.startswith(_NOT_STORAGE)):
                return "asleep"
            self._files += [path] * (call in _READS)
            return "blocked"
        if is_sleep and number != _PAGE_FAULT:
            return "asleep"
        return "asleep" if any(part in function for part in _OTHER_WAITS) else "blocked"


def _path_of(pid: int, arguments: str) -> str | None:
    """Of the descriptor that a call begins with. Not by `stat`, which a hung mount would block."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{int(arguments.partition(' ')[0], 16)}")
    except (OSError, ValueError):
        return None
