"""One file that --out or --trace names, from the checks before the run to its last save."""

import errno
import io
import os
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from iopath_bench.cli.inputs import identity
from iopath_bench.cli.reports import render
from iopath_bench.core.errors import InputError
from iopath_bench.core.overwriting import REPORTS, Excerpt, read_excerpt, require_replaceable
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import write_atomically
from iopath_bench.process.torchrun import find_cluster
from iopath_bench.system.claims import claim_on, hold

STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


class OutputFile:
    def __init__(self, path: Path, file_format: str) -> None:
        self.path = path
        self.format = file_format
        self.descriptor, self.is_a_stream = _as_a_stream(path)
        self._known: set[Excerpt | None] = {None}

    def reserve(self, stack: ExitStack) -> None:
        """Refuses a file that may not be replaced, or that another run is going to write."""
        if self.is_a_stream:
            return
        self._known.add(require_replaceable(self.path, REPORTS))
        target = self.path.resolve()
        if not os.access(target.parent, os.W_OK):
            why = (
                "is read-only, or permission is denied"
                if target.parent.is_dir()
                else "does not exist"
            )
            raise InputError(f"cannot write {self.path}: the folder {target.parent} {why}.")
        claim = claim_on("output", (identity(target.parent), target.name), "run")
        if rival := hold([claim], stack):
            raise InputError(
                f"cannot write {self.path}: another iopath run (process {rival.pid}) saves to it.",
                "give each run a file of its own, or wait for that one to end.",
            )

    def save(self, record: Record) -> None:
        content = render(record, self.format)
        if self.is_a_stream:
            self._send(content)
            return
        found = read_excerpt(self.path)
        if found not in self._known and not _is_from_the_same_run(found, record):
            raise OSError(errno.EEXIST, "another process wrote it during this run, so it was kept")
        self._known.add(Excerpt.of(io.BytesIO(content)))  # first, as an interrupt may come between
        write_atomically(self.path, content)

    def _send(self, content: bytes) -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        with open(os.dup(self.descriptor) if self.descriptor else self.path, "wb") as file:
            file.write(content)


def _as_a_stream(path: Path) -> tuple[int | None, bool]:
    """Its descriptor if it is standard output or error, and whether it is written in place."""
    found = identity(path)
    if found == identity(os.devnull):
        return None, True
    for descriptor in (STANDARD_OUTPUT, _STANDARD_ERROR):
        if found == identity(f"/proc/self/fd/{descriptor}"):
            return descriptor, True
    with suppress(OSError):
        return None, stat.S_ISFIFO(path.stat().st_mode)
    return None, False


def _is_from_the_same_run(found: Excerpt | None, record: Record) -> bool:
    """Each node of `saturate --gpus` reports the totals. Any other rank's result is its own."""
    is_joint = record.command == "saturate" and bool(record.settings.get("gpus"))
    if not is_joint or find_cluster().node_count == 1:
        return False
    return found is not None and found.matches(REPORTS)
