"""The one reader of users' text files, however they were saved."""

import codecs
import gzip
import io
import re
import sys
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from iopath_bench.core import units
from iopath_bench.core.errors import InputError

STANDARD_INPUT = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_SNIFF_BYTES = 4096
_NOT_TEXT = re.compile(r"[\x00-\x07\x0b\x0e-\x1a\x1c-\x1f\ufffd]")
_OBJECT_START = re.compile(r"^[ \t]*\{", re.MULTILINE)
_OBJECT_END = re.compile(r"\}[ \t]*$", re.MULTILINE)
# What Linux, Windows and PowerShell write. The library's own ranking goes by natural language,
# and would take some valid UTF-8 for cp1252, so it only breaks ties.
_RANKS = {"utf_8": 0, "utf_32": 1, "utf_16": 2, "cp1252": 3, "latin_1": 4}
_RANKS |= {"utf_16_le": 5, "utf_16_be": 5}


def display_name(source: str | Path) -> str:
    return "standard input" if source == STANDARD_INPUT else str(source)


def read_text(source: str | Path, *, limit_bytes: int, hint: str | None = None) -> str:
    """Read a file, or standard input for "-", plain or gzipped, with "\\n" ending each line.

    `hint` says how to make a proper file, for one that is empty or binary.
    """
    name = display_name(source)
    data = _read_bytes(source, limit_bytes + 1)
    if data.startswith(_GZIP_MAGIC) and len(data) <= limit_bytes:
        data = _decompress(data, name, limit_bytes + 1)
    if len(data) > limit_bytes:
        raise InputError(
            f"{name} holds more than {units.size(limit_bytes)}, the limit for this kind of file.",
            "check that it is the right file, or cut it down to the part that matters.",
        )
    readings = from_bytes(data.removeprefix(codecs.BOM_UTF8), cp_isolation=[*_RANKS], threshold=2)
    reading = min(readings, key=lambda one: _RANKS.get(one.encoding, 0), default=None)
    text = str(reading).replace("\ufeff", "")
    if reading is None or _looks_binary(text[:_SNIFF_BYTES]):
        raise InputError(f"{name} is binary data, not text.", hint)
    if not text or text.isspace():
        raise InputError(f"{name} is empty.", hint)
    if "\r" not in text:  # far faster to find than to replace
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def json_object_in(log: str) -> str:
    """Without the lines around it, which `2>&1`, a scheduler's log or a code fence adds."""
    start = _OBJECT_START.search(log)
    if start is None:
        return log
    ends = [end.end() for end in _OBJECT_END.finditer(log, start.start())]
    return log[start.start() : ends[-1] if ends else None]


def _read_bytes(source: str | Path, max_bytes: int) -> bytes:
    try:
        if source == STANDARD_INPUT:
            return sys.stdin.buffer.read(max_bytes)
        with open(source, "rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise InputError(f"cannot read {display_name(source)}: {error.strerror}.") from error


def _decompress(data: bytes, name: str, max_bytes: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            return file.read(max_bytes)
    except (EOFError, OSError, zlib.error) as error:
        raise InputError(f"{name} is a cut-off or damaged gzip file.") from error


def _looks_binary(head: str) -> bool:
    return len(_NOT_TEXT.findall(head)) > 0.05 * len(head)
