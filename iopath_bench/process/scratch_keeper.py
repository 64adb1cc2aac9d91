"""Owns one run's scratch folder: makes it, and removes it when standard input closes.

It is a process of its own for two reasons. On a hung mount it blocks, and iopath does not. And it
still cleans up when iopath is killed. Only SIGKILL ends it: then its lock lapses, and the next
run's keeper clears the folder. It imports only the standard library, to start quickly.
"""

import fcntl
import json
import os
import shutil
import signal
import stat
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PREFIX = "iopath-run-"
_LOCK = "iopath.lock"


def _identity() -> list[str]:
    boot = ""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return [name for name in (boot, os.uname().nodename) if name]


def _is_safe_to_clear(entry: os.DirEntry[str], parent: str) -> bool:
    """In a folder such as /tmp, another user could swap theirs for a link while it is emptied."""
    with suppress(OSError):
        is_public = os.stat(parent).st_mode & stat.S_ISVTX
        is_ours = entry.stat(follow_symlinks=False).st_uid == os.geteuid()
        return entry.is_dir(follow_symlinks=False) and (is_ours or not is_public)
    return False


def _clear_abandoned(parent: str) -> None:
    with suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if entry.name.startswith(PREFIX) and _is_safe_to_clear(entry, parent):
                with (
                    suppress(OSError),
                    Path(entry.path, _LOCK).open("r+", errors="replace") as lock,
                ):
                    # Locks on a shared file system may be local, so another host's are left alone.
                    if set(lock.read(4096).split()) & set(_identity()):
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _empty(Path(entry.path))
                        lock.close()
                        _remove(Path(entry.path))


def _empty(folder: Path) -> None:
    """All but the lock, so that a removal which is cut short can be finished by the next run."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink(missing_ok=True)


def _remove(folder: Path) -> None:
    (folder / _LOCK).unlink(missing_ok=True)
    folder.rmdir()


def _hold(folder: Path) -> None:
    with (folder / _LOCK).open("x") as lock:
        with suppress(OSError):  # without locks the file stays empty, and nobody else clears it
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.write("\n".join(_identity()))
        lock.flush()
        space = os.statvfs(folder)
        _say(
            {
                "path": os.path.realpath(folder),
                "free_bytes": space.f_bavail * space.f_frsize if space.f_blocks else None,
                "free_files": space.f_favail if space.f_files else None,
            }
        )
        sys.stdin.buffer.read()


def _say(message: dict[str, object]) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{json.dumps(message)}\n".encode())


def _keep(parent: str, *, create: bool) -> None:
    if create:
        os.makedirs(parent, exist_ok=True)
    _clear_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        _hold(folder)
    finally:
        for _ in range(20):  # a child of a killed iopath may write for a moment longer
            with suppress(OSError):
                _empty(folder)
                _remove(folder)
            if not folder.exists():
                break
            time.sleep(0.1)


if __name__ == "__main__":
    # Slurm and systemd signal every process of a job. Until now, there is nothing to leave behind.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _keep(sys.argv[1], create="--create" in sys.argv[2:])
    except OSError as error:
        _say({"errno": error.errno})
