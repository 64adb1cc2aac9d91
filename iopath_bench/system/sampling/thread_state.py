"""Whether a thread is waiting for storage at this instant, and on which file."""

import os
import platform
from typing import Literal

from iopath_bench.system import attributes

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


def thread_state(pid: int, tid: int) -> tuple[State, str | None]:
    """With the file, if it is blocked in reading one."""
    folder = f"/proc/{pid}/task/{tid}"
    letter = (attributes.read(f"{folder}/stat") or "").rpartition(") ")[2][:1]
    if letter not in ("D", "I", "S"):
        return "running" if letter == "R" else "asleep", None
    function = attributes.read(f"{folder}/wchan") or ""
    if any(part in function for part in _PIPE_WAITS):
        return "asleep", None
    number, _, arguments = (attributes.read(f"{folder}/syscall") or "").partition(" ")
    call = int(number) if number.isdecimal() else None
    if call in _OPENS:
        return "opening", None
    is_sleep, path = letter == "S" and not function.startswith(_REMOTE_WAITS), None
    if call not in _READS and call not in _WRITES:
        is_asleep = (is_sleep and number != _PAGE_FAULT) or any(w in function for w in _OTHER_WAITS)
    elif path := _path_of(pid, arguments):
        is_asleep = not path.startswith("/") or (is_sleep and path.startswith(_NOT_STORAGE))
    else:
        is_asleep = is_sleep
    return ("asleep", None) if is_asleep else ("blocked", path if call in _READS else None)


def _path_of(pid: int, arguments: str) -> str | None:
    """Of the descriptor that a call begins with. Not by `stat`, which a hung mount would block."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{int(arguments.partition(' ')[0], 16)}")
    except (OSError, ValueError):
        return None
