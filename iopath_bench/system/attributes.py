"""The kernel's small text files. Any of them can be absent, forbidden, or fail when read."""

import re
from contextlib import suppress
from pathlib import Path

SYSFS, OWN_PROC = Path("/sys"), Path("/proc/self")

_MAX_BYTES = 8_000_000
_CHUNK_BYTES = 65_536  # a buffer of the whole limit would cost more than the read


def read(path: Path | str) -> str | None:
    try:
        with open(path, "rb", buffering=0) as file:
            content = b""
            while len(content) < _MAX_BYTES and (chunk := file.read(_CHUNK_BYTES)):
                content += chunk
    except OSError:
        return None
    # tar pads a copy of /sys with zeros.
    return content.rstrip(b"\0").decode(errors="surrogateescape").strip()


def read_int(path: Path, base: int = 10) -> int | None:
    try:
        return int(read(path) or "", base)
    except ValueError:
        return None


def read_counters(path: Path | str) -> dict[str, int]:
    """Lines of a name, which may hold spaces or end in a colon, and a count."""
    counters = {}
    for line in (read(path) or "").splitlines():
        name, _, value = line.strip().rpartition(" ")
        with suppress(ValueError):
            counters[name.strip().removesuffix(":")] = int(value)
    return counters


def read_cpu_list(path: Path | str) -> list[int]:
    """From `0-3,8`."""
    ranges = re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", read(path) or "")
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
