"""Walks a user's folder in random order, and samples it in bounded time and memory."""

import os
import random
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from iopath_bench.core.errors import InputError

T = TypeVar("T")
Found = tuple[str, str]
"""A path and its class: the folder right under the root, or ""."""

_MAX_KEPT = 65_536
_MAX_SIZED = 4096
_SIZING_BUDGET_S = 1.5
_MAX_OPEN_FOLDERS = 32
_MAX_OTHER_TYPES, _KEPT_OF_EACH_TYPE = 32, 64
_VOLUMES_OWN_FOLDERS = ("lost+found", "#recycle", "$RECYCLE.BIN", "System Volume Information")
_SUFFIX = re.compile(r"(\.[a-z][a-z0-9]{0,7})?\.(gz|bz2|xz|zst)$|\.\d?[a-z][a-z0-9]{0,8}$")


class Reservoir(Generic[T]):
    """A fair sample of a stream of unknown length."""

    def __init__(self, size: int, rng: random.Random) -> None:
        self.kept: list[T] = []
        self.count = 0
        self._size, self._rng = size, rng

    def add(self, item: T) -> None:
        self.count += 1
        if len(self.kept) < self._size:
            self.kept.append(item)
        elif (slot := int(self._rng.random() * self.count)) < self._size:
            self.kept[slot] = item


@dataclass(frozen=True, kw_only=True)
class Sample:
    files: list[Found]
    """Shuffled."""
    file_count: int
    class_names: list[str]
    is_whole: bool
    """False where the walk ran out of time."""


class Walk:
    def __init__(self, root: str, suffixes: tuple[str, ...], rng: random.Random, hint: str) -> None:
        self.ignored_count = self.broken_link_count = self.folders_with_files = 0
        self.other_files: dict[str, Reservoir[str]] = {}
        """By suffix."""
        self.closed_folders: dict[str, str | None] = {}
        """With the reason for each."""
        self._root = root
        self._suffixes = suffixes
        self._rng = rng
        self._hint = hint
        self._pending: list[Found] = [(root, "")]
        self._visited: set[tuple[int, int]] = set()

    def sample(self, budget_s: float, on_progress: Callable[[str], None]) -> Sample:
        files = Reservoir[Found](_MAX_KEPT, self._rng)
        classes: dict[str, None] = {}
        is_whole, deadline = True, time.monotonic() + budget_s
        for seen, file in enumerate(self._entries(), 1):
            if file:
                classes[file[1]] = None
                files.add(file)
            if seen % 256 == 0:
                on_progress(f"{files.count:,} so far")
                if files.count and time.monotonic() > deadline:
                    is_whole = False
                    break
        self._rng.shuffle(files.kept)
        return Sample(
            files=files.kept, file_count=files.count, class_names=list(classes), is_whole=is_whole
        )

    def _entries(self) -> Iterator[Found | None]:
        """Random folders take turns, so that a walk which runs out of time is a fair sample."""
        pending, listings = self._pending, deque[Iterator[Found | None]]()
        while pending or listings:
            while pending and len(listings) < _MAX_OPEN_FOLDERS:
                pick = self._rng.randrange(len(pending))
                pending[pick], pending[-1] = pending[-1], pending[pick]
                listings.append(self._listing(*pending.pop()))
            listing = listings.popleft()
            with suppress(StopIteration):
                yield next(listing)
                listings.append(listing)

    def _listing(self, folder: str, class_name: str) -> Iterator[Found | None]:
        """`None` for each entry that is no wanted file."""
        has_files = False
        try:
            status = os.stat(folder)
            if (status.st_dev, status.st_ino) in self._visited:  # symlinks can form a loop
                return
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as entries:
                for entry in entries:
                    is_wanted = self._sort(entry, class_name)
                    self.folders_with_files += is_wanted and not has_files
                    has_files |= is_wanted
                    yield (entry.path, class_name) if is_wanted else None
        except OSError as error:
            if folder == self._root:
                raise InputError(f"cannot read {folder}: {error.strerror}.", self._hint) from error
            if os.path.basename(folder) not in _VOLUMES_OWN_FOLDERS:
                self.closed_folders[folder] = error.strerror

    def _sort(self, entry: os.DirEntry[str], class_name: str) -> bool:
        """Whether it is a wanted file. Anything else is queued or counted."""
        name = entry.name.lower()
        if not name.startswith("."):
            is_named_so = name.endswith(self._suffixes)
            with suppress(OSError):
                if entry.is_dir():
                    self._pending.append((entry.path, class_name or entry.name))
                    return False
                if entry.is_file():
                    if is_named_so:
                        return True
                    self._add_other(entry.path, name)
            self.broken_link_count += is_named_so and entry.is_symlink()
        self.ignored_count += 1
        return False

    def _add_other(self, path: str, name: str) -> None:
        suffix = found[0] if (found := _SUFFIX.search(name)) else ""
        if suffix not in self.other_files and len(self.other_files) >= _MAX_OTHER_TYPES:
            suffix = ""
        if suffix not in self.other_files:
            self.other_files[suffix] = Reservoir(_KEPT_OF_EACH_TYPE, self._rng)
        self.other_files[suffix].add(path)


def some_statuses(paths: list[str], budget_s: float = _SIZING_BUDGET_S) -> list[os.stat_result]:
    statuses, deadline = [], time.monotonic() + budget_s
    for path in paths[:_MAX_SIZED]:
        with suppress(OSError):
            statuses.append(os.stat(path))
        if statuses and time.monotonic() > deadline:
            break
    return statuses
