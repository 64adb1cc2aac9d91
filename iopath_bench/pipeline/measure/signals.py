"""Gives the job the signals, and the ignored signals, that it would have had without iopath.

The job stays in iopath's process group, so that a terminal treats it as it would without iopath.
A signal to the group therefore reaches it already, and must not reach it twice: many trainers take
a second Ctrl-C for an order to drop their checkpoint.
"""

import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import Popen
from types import FrameType
from typing import Any

from iopath_bench.system import attributes

MASK_VARIABLE = "IOPATH_SIGIGN"
"""A wrapper that ends in `exec` leaves no parent to ask, and can pass its own SigIgn in this."""

_NAMES = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "WINCH", "PWR"
FORWARDED = (
    *(signal.Signals[f"SIG{name}"] for name in _NAMES),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
)
_SPREAD_S = 0.05  # Slurm and systemd signal a job's processes one after another
# Python ignores these as it starts, and keeps no note of how it found them.
_OVERWRITTEN = signal.SIGPIPE, signal.SIGXFSZ
# These hand on what they ignore. Python, Node.js, Rust, sshd and tmux reset it for their children.
# systemd always ignores SIGPIPE itself, whatever it sets for a service or an orphan had before.
_HANDING_ON = (
    *("sh", "ash", "bash", "busybox", "dash", "ksh", "ksh93", "mksh", "zsh", "csh", "tcsh"),
    *("flock", "make", "perl", "time", "timeout", "xargs"),
)


def ignored_by_caller() -> set[int]:
    """Those that a job would have found ignored without iopath, and that iopath must restore."""
    folder = f"/proc/{os.getppid()}"
    program = attributes.read(f"{folder}/comm")
    with suppress(OSError):  # a script's `comm` is its own name, and not its shell's
        program = os.path.basename(os.readlink(f"{folder}/exe")).removesuffix(" (deleted)")
    parents = _mask_of(os.getppid(), "SigIgn") if program in _HANDING_ON else ""
    ignored = _in_mask(os.environ.get(MASK_VARIABLE) or parents, _OVERWRITTEN)
    ignores_children = signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    return ignored | {signal.SIGCHLD} if ignores_children else ignored


def _mask_of(pid: int | None, name: str) -> str:
    found = re.search(rf"^{name}:\s+(\w+)", attributes.read(f"/proc/{pid}/status") or "", re.M)
    return found[1] if found else ""


def _in_mask(mask: str, numbers: Iterable[int]) -> set[int]:
    bits = int(mask, 16) if re.fullmatch("[0-9a-f]+", mask) else 0
    return {number for number in numbers if bits >> (number - 1) & 1}


class _Sentinel:
    """An idle member of the group. It blocks every signal, so those sent to it stay pending."""

    def __init__(self) -> None:
        self._pid: int | None = None
        read_end, self._write_end = os.pipe()  # it ends when iopath does, however that is
        actions = [(os.POSIX_SPAWN_DUP2, read_end, 0)]
        with suppress(OSError):
            self._pid = os.posix_spawnp(
                "cat", ["cat"], os.environ, file_actions=actions, setsigmask=FORWARDED
            )
        os.close(read_end)

    def pending(self) -> set[int]:
        return _in_mask(_mask_of(self._pid, "ShdPnd"), FORWARDED)

    def close(self) -> None:
        os.close(self._write_end)
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


class _Forwarder:
    def __init__(self) -> None:
        self.sentinel = _Sentinel()
        self._job: Popen[bytes] | None = None
        self._queue: list[int] = []
        self._is_busy = False

    def forward_to(self, job: Popen[bytes]) -> None:
        """Those that came while the job was being started are sent now, whoever else had them."""
        early, self._queue, self._job = self._queue, [], job
        for number in early:
            job.send_signal(number)
        if early:
            self._sent_to_group()

    def handle(self, number: int, _frame: FrameType | None) -> None:
        self._queue.append(number)
        if self._job is None or self._is_busy:  # this call interrupts one that will see to it
            return
        self._is_busy, seen_by_group = True, set[int]()
        while self._queue:
            time.sleep(_SPREAD_S)
            seen_by_group |= self._sent_to_group()
            number = self._queue.pop(0)
            with suppress(OSError):
                if number not in seen_by_group:
                    self._job.send_signal(number)
                elif os.getpgid(self._job.pid) == self._job.pid:  # it left ours, as `timeout` does
                    os.killpg(self._job.pid, number)
        self._is_busy = False

    def _sent_to_group(self) -> set[int]:
        """Since the last call. A pending signal never clears, so that takes a new sentinel."""
        if pending := self.sentinel.pending():
            spent, self.sentinel = self.sentinel, _Sentinel()
            spent.close()
        return pending


@contextmanager
def forwarding() -> Iterator[Callable[[Popen[bytes]], None]]:
    """Yields a function, which is to be given the job once there is one."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda _job: None
        return
    forwarder = _Forwarder()
    with ExitStack() as stack:

        def replace_handler(number: int, handler: Any) -> None:
            stack.callback(signal.signal, number, signal.signal(number, handler))

        def forward_to(job: Popen[bytes]) -> None:
            """The job has inherited what was ignored or blocked, and may yet listen for it."""
            for number in FORWARDED:
                if signal.getsignal(number) == signal.SIG_IGN:
                    replace_handler(number, forwarder.handle)
            mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            forwarder.forward_to(job)

        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # which would lose the exit code
            replace_handler(signal.SIGCHLD, signal.SIG_DFL)
        stack.callback(lambda: forwarder.sentinel.close())
        for number in FORWARDED:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                replace_handler(number, forwarder.handle)
        yield forward_to
