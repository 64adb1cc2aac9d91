"""Gives the job the signals, and the ignored signals, that it would have had without iopath.

The job stays in iopath's process group, so that a terminal treats it as it would without iopath.
A signal to the group therefore reaches it already, and must not reach it twice: many trainers take
a second Ctrl-C for an order to drop their checkpoint.
"""

import os
import re
import select
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from subprocess import Popen

from iopath_bench.system import attributes

MASK_VARIABLE = "IOPATH_SIGIGN"
"""A wrapper that ends in `exec` leaves no parent to ask, and can pass its own SigIgn in this."""

Job = tuple[Popen[bytes], Callable[[], int]]
"""A process, and a function that waits for its exit code."""

_NAMES = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "WINCH", "PWR"
FORWARDED = (
    *(signal.Signals[f"SIG{name}"] for name in _NAMES),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
)
_POLL_S = 1  # should another library take SIGCHLD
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
    """It reads Python's wakeup pipe: a handler may not run until a blocking call has returned."""

    def __init__(self, wakeup_pipe: int) -> None:
        self.sentinel = _Sentinel()
        self._pipe = wakeup_pipe

    def forward_early(self, job: Popen[bytes]) -> None:
        """Those that came while the job was being started, whoever else had them."""
        for number in dict.fromkeys(self._received()):
            self._sent_to_group()
            job.send_signal(number)

    def wait(self, job: Popen[bytes]) -> int:
        seen_by_group = set[int]()
        while job.poll() is None:
            burst = self._received(wait_s=_POLL_S)
            for number in burst:  # which grows
                time.sleep(_SPREAD_S)
                seen_by_group |= self._sent_to_group()
                with suppress(OSError):
                    if number not in seen_by_group:
                        job.send_signal(number)
                    elif os.getpgid(job.pid) == job.pid:  # it left our group, as `timeout` does
                        os.killpg(job.pid, number)
                burst += self._received()
            # The rest are still to reach the pipe: the thread that took one may wait for a core.
            seen_by_group -= set(burst)
        return job.returncode

    def _received(self, wait_s: float = 0) -> list[int]:
        (poller := select.poll()).register(self._pipe, select.POLLIN)
        numbers = os.read(self._pipe, 4096) if poller.poll(1000 * wait_s) else b""
        return [number for number in numbers if number in FORWARDED]

    def _sent_to_group(self) -> set[int]:
        """Since the last call. A pending signal never clears, so that takes a new sentinel."""
        if not self.sentinel.pending():
            return set()
        with closing(self.sentinel) as spent:
            self.sentinel = _Sentinel()  # first, so that no signal falls between the two
            return spent.pending()


@contextmanager
def forwarding(start: Callable[[], Popen[bytes]]) -> Iterator[Job]:
    """Starts the job. Signals are forwarded only while its function waits."""
    if threading.current_thread() is not threading.main_thread():
        job = start()
        yield job, job.wait
        return
    with ExitStack() as stack:

        def catch(numbers: Iterable[int]) -> None:
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: None))

        read_end, write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        stack.callback(os.close, read_end)
        stack.callback(os.close, write_end)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(write_end))
        # SIGCHLD ends the wait. Left ignored, it would also lose the exit code.
        handlers = {number: signal.getsignal(number) for number in (*FORWARDED, signal.SIGCHLD)}
        ignored = {number for number in FORWARDED if handlers[number] == signal.SIG_IGN}
        catch(n for n, handler in handlers.items() if handler is not None and n not in ignored)
        forwarder = _Forwarder(read_end)
        stack.callback(lambda: forwarder.sentinel.close())
        job = start()
        catch(ignored)  # the job has inherited what was ignored or blocked, and may listen for it
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, handlers)
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        forwarder.forward_early(job)
        yield job, lambda: forwarder.wait(job)
