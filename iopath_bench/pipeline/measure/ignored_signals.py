"""The signals that a job would have found ignored without iopath, and that iopath must restore."""

import os
import re
import signal
from contextlib import suppress

from iopath_bench.system import attributes

MASK_VARIABLE = "IOPATH_SIGIGN"
"""A wrapper that ends in `exec` leaves no parent to ask, and can pass its own SigIgn in this."""

# Python ignores these as it starts, and keeps no note of how it found them.
_OVERWRITTEN = signal.SIGPIPE, signal.SIGXFSZ
# These hand on what they ignore. Python, Node.js, Rust, sshd and tmux reset it for their children.
# systemd always ignores SIGPIPE itself, whatever it sets for a service or an orphan had before.
_HANDING_ON = (
    *("sh", "ash", "bash", "busybox", "dash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh"),
    *("flock", "make", "perl", "time", "timeout", "xargs"),
)


def ignored_by_caller() -> set[int]:
    mask = os.environ.get(MASK_VARIABLE) or _parents_mask()
    bits = int(mask, 16) if re.fullmatch("[0-9a-f]+", mask) else 0
    ignored: set[int] = {number for number in _OVERWRITTEN if bits >> (number - 1) & 1}
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        ignored.add(signal.SIGCHLD)
    return ignored


def _parents_mask() -> str:
    folder = f"/proc/{os.getppid()}"
    program = attributes.read(f"{folder}/comm")
    with suppress(OSError):  # a script's `comm` is its own name, and not its shell's
        program = os.path.basename(os.readlink(f"{folder}/exe")).removesuffix(" (deleted)")
    found = re.search(r"^SigIgn:\s+(\w+)", attributes.read(f"{folder}/status") or "", re.M)
    return found[1] if found and program in _HANDING_ON else ""
