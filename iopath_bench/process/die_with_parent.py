"""Ties a process's life to its parent's, so that even a SIGKILL of iopath leaves no child.

With the arguments `PARENT_PID FOLDER PROGRAM…`, this file becomes PROGRAM, running in FOLDER.
Changing folder here, and not in `Popen`, keeps a hung mount from blocking the parent.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def dying_with_parent(command: list[str], folder: str = ".") -> list[str]:
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), folder, *command]


def _become(parent_pid: str, folder: str, *command: str) -> None:
    die_with_parent()
    if os.getppid() != int(parent_pid):
        sys.exit("the parent has already ended")
    try:
        os.chdir(folder)
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot start {command[0]}: {error.strerror}")


if __name__ == "__main__":
    _become(*sys.argv[1:])
