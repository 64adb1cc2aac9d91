"""Passes on to the job the signals that were sent to iopath alone.

The job stays in iopath's process group, so that a terminal treats it as it would without iopath.
A signal to the group therefore reaches it already, and must not reach it twice: many trainers take
a second Ctrl-C for an order to drop their checkpoint.
"""

import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import Popen
from types import FrameType
from typing import Any

from iopath_bench.system import attributes

_NAMES = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "WINCH", "PWR"
FORWARDED = (
    *(signal.Signals[f"SIG{name}"] for name in _NAMES),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
)
_SPREAD_S = 0.05  # Slurm and systemd signal a job's processes one after another


class _Witness:
    """An idle member of the group. It blocks every signal, so those sent to it stay on show."""

    def __init__(self) -> None:
        self._pid: int | None = None
        read_end, self._leash = os.pipe()  # it ends when iopath does, however that is
        actions = [(os.POSIX_SPAWN_DUP2, read_end, 0)]
        with suppress(OSError):
            self._pid = os.posix_spawnp(
                "cat", ["cat"], os.environ, file_actions=actions, setsigmask=FORWARDED
            )
        os.close(read_end)

    def pending(self) -> set[int]:
        status = attributes.read(f"/proc/{self._pid}/status") or ""
        found = re.search(r"^ShdPnd:\s+(\w+)", status, re.M)
        return {number for number in FORWARDED if found and int(found[1], 16) >> (number - 1) & 1}

    def dismiss(self) -> None:
        os.close(self._leash)
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


class _Forwarder:
    def __init__(self) -> None:
        self.witness = _Witness()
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
        """Since the last call. A pending signal never clears, so that takes a new witness."""
        if pending := self.witness.pending():
            spent, self.witness = self.witness, _Witness()
            spent.dismiss()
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
        stack.callback(lambda: forwarder.witness.dismiss())
        for number in FORWARDED:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                replace_handler(number, forwarder.handle)
        yield forward_to
