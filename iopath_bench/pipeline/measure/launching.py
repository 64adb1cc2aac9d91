"""Starts the user's command as their shell would have, with the probe on its Python path."""

import errno
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from iopath_bench.core import units
from iopath_bench.core.errors import CommandError
from iopath_bench.pipeline import probe
from iopath_bench.pipeline.measure import signals
from iopath_bench.system import attributes

_BOOT_FOLDER = str(Path(probe.__file__).with_name("boot"))
_STANDARD_ERROR = 2


def launched(
    command: Sequence[str], address: str | None, *, output_to_stderr: bool
) -> AbstractContextManager[signals.Job]:
    """If iopath is killed, the job goes on."""
    ignored = signals.ignored_by_caller()

    def ignore_signals() -> None:
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)

    def start(words: Sequence[str] = command) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                words,
                env=job_environment(address),
                stdout=_STANDARD_ERROR if output_to_stderr else None,
                close_fds=False,  # iopath's own are closed anyway, and the user's are to stay open
                # Always, as this rules out glibc's posix_spawn, which leaves two signals ignored.
                preexec_fn=ignore_signals,
            )
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # a script with no #! line, which only a shell runs
                return start(["/bin/sh", "-c", 'exec "$@"', "sh", *command])
            raise CommandError(command[0], error) from error

    return signals.forwarding(start)


def job_environment(address: str | None) -> dict[str, str]:
    environment = dict(os.environ)
    environment.pop(signals.MASK_VARIABLE, None)
    at_start = f"\0{attributes.read('/proc/self/environ')}"
    if "\0LC_CTYPE=" not in at_start and environment.get("LC_CTYPE") == "C.UTF-8":
        del environment["LC_CTYPE"]  # Python set it for itself, finding the C locale
    if address:
        paths = filter(None, (_BOOT_FOLDER, environment.get("PYTHONPATH")))
        environment |= {"PYTHONPATH": os.pathsep.join(paths), probe.ADDRESS_VARIABLE: address}
    return environment


def job_name(command: Sequence[str], folder: str = ".") -> str:
    """The program and its script, since any other argument may be a secret."""
    program, *arguments = command
    likely = (argument for argument in arguments if argument.endswith((".py", ".sh")))
    scripts = [one for one in likely if os.path.isfile(os.path.join(folder, one))][:1]
    name = " ".join(os.path.basename(part) for part in (program, *scripts))
    left_out = len(arguments) - len(scripts)
    return f"{name} (and {units.count(left_out, 'argument')})" if left_out else name
