"""The rule for every file that iopath writes: it replaces only its own earlier output.

That protects the files which no option names, too, such as those that a job opens by itself.
"""

import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from iopath_bench.core.errors import InputError

# Each matches a file's first and last bytes, joined. What any release has written must match.
REPORTS = (
    rb'\{\s*"format": ?\d+,\s*"version": ?"[^"]*",\s*"command":',
    rb"<!doctype html>\n.*<footer>iopath [^<]*</footer>\n</body>\n</html>\s*\Z",
    rb"# [^a-z\n]+: .*\n\*iopath [^\n]*\*\s*\Z",
    rb"host,command,started_at,kind,name,subject,",
    rb"# HELP iopath_.*\niopath_[^\n]*\s*\Z",
    rb'\{"traceEvents": ?\[.*"pid": ?1073741824, ?"args": ?\{"name": ?"counters"',
)
PROFILER_TRACES = (
    rb'\s*\{\s*"schemaVersion": ?1,.*"traceEvents":',
    rb'\{"traceEvents": \[\{"pid": 1, "tid": 1, "ph": "M", "name": "thread_name"',
)
EXPORTS = (
    rb'\{\s*"version": "2023-08-31",\s*"name": "[^"]*_summary"',
    rb'\[\s*(\{\s*"error_code":|\]\Z)',
    rb"sku_name,op_name,provider,",
)
_END_BYTES = 32_768


@dataclass(frozen=True)
class Excerpt:
    """Enough of a file to tell what wrote it, and whether it has changed."""

    size_bytes: int
    ends: bytes

    @classmethod
    def of(cls, file: BinaryIO) -> Self:
        head = file.read(_END_BYTES)
        size_bytes = file.seek(0, os.SEEK_END)
        file.seek(max(len(head), size_bytes - _END_BYTES))
        return cls(size_bytes, head + file.read(_END_BYTES))

    def matches(self, signatures: Iterable[bytes]) -> bool:
        ends = self.ends
        with suppress(OSError, EOFError, zlib.error):  # a profiler's trace may be gzipped
            ends = gzip.GzipFile(fileobj=io.BytesIO(ends)).read(_END_BYTES)
        return any(re.match(signature, ends, re.DOTALL) for signature in signatures)


def read_excerpt(path: Path) -> Excerpt | None:
    """`None` where there is no file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(0, "it is not a regular file")
        with path.open("rb") as file:
            return Excerpt.of(file)
    except FileNotFoundError:
        return None


def require_replaceable(path: Path, signatures: Iterable[bytes]) -> Excerpt | None:
    """Returns what is there now."""
    try:
        found = read_excerpt(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from error
    # An empty file, as from mktemp, is there to be filled. An empty __init__.py is not.
    if found is None or (not found.size_bytes and path.resolve().suffix != ".py"):
        return found
    if not found.matches(signatures):
        raise InputError(
            f"cannot write {path}: it would overwrite a file that is not an earlier output of "
            "this option.",
            "choose another name, or delete that file first.",
        )
    return found
