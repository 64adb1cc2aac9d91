"""The mount table. Reading it never touches a mount, so a hung one cannot block it.

psutil's lacks device numbers, roots, and other processes' tables.
"""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from iopath_bench.core import redaction
from iopath_bench.system import attributes


@dataclass(frozen=True, kw_only=True)
class Mount:
    number: str
    root: str
    point: str
    filesystem: str
    source: str
    """Only its host and path."""
    options: tuple[str, ...]
    """All of them: a record takes `redaction.mount_options` of these."""

    def option(self, name: str) -> str | None:
        values = (option.partition("=") for option in self.options)
        return next((value for key, _, value in values if key == name), None)

    def is_same(self, other: "Mount") -> bool:
        """As another mount namespace shows it, where the options may differ."""
        return (self.number, self.root, self.point) == (other.number, other.root, other.point)


def read_mounts(proc: Path | str = attributes.OWN_PROC) -> list[Mount]:
    mounts = []
    for line in (attributes.read(f"{proc}/mountinfo") or "").split("\n"):
        before, _, after = (part.split(" ") for part in line.partition(" - "))
        if len(before) >= 6 and len(after) >= 3:
            options = dict.fromkeys(f"{before[5]},{after[2]}".split(","))
            mounts.append(
                Mount(
                    number=before[2],
                    root=_unescape(before[3]),
                    point=_unescape(before[4]),
                    filesystem=after[0],
                    source=redaction.mount_source(_unescape(after[1]), after[0]),
                    options=tuple(map(_unescape, options)),
                )
            )
    return mounts


def mount_of(real_path: str, mounts: list[Mount]) -> Mount | None:
    """By path and not by `st_dev`, which btrfs and overlay synthesise."""
    found = None
    for mount in mounts:
        # Later mounts cover earlier ones. The root is listed last in some containers.
        if PurePosixPath(real_path).is_relative_to(mount.point) and (
            found is None or mount.point != "/" or found.point == "/"
        ):
            found = mount
    return found


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)
