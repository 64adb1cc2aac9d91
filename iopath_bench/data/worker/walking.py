"""Walks a user's folder in random order, and samples it in bounded time and memory."""

import random
import re
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from iopath_bench.core.errors import InputError
from iopath_bench.data.sources import Entry, size_of, source_of

_MAX_KEPT = 65_536
_MAX_SIZED = 4096
_MAX_OPEN_FOLDERS = 32
_MAX_OTHER_TYPES, _KEPT_OF_EACH_TYPE = 32, 64
_SYSTEM_FOLDERS = ("/lost+found", "/#recycle", "/$RECYCLE.BIN", "/System Volume Information")
_SUFFIX = re.compile(r"(\.[a-z][a-z0-9]{0,7})?\.(gz|bz2|xz|zst)$|\.\d?[a-z][a-z0-9]{0,8}$")


@dataclass
class Reservoir:
    """A fair sample of a stream of paths of unknown length."""

    size: int
    kept: list[str] = field(default_factory=list)
    count: int = 0

    def add(self, path: str, rng: random.Random) -> None:
        self.count += 1
        if len(self.kept) < self.size:
            self.kept.append(path)
        elif (slot := int(rng.random() * self.count)) < self.size:
            self.kept[slot] = path


class Walk:
    """`wanted` has the suffixes of each group of files to look for."""

    def __init__(self, location: str, wanted: Mapping[str, tuple[str, ...]], seed: int) -> None:
        self._source, self._wanted, self._rng = source_of(location), wanted, random.Random(seed)
        self.root = self._source.resolve(location)
        self.found = {group: Reservoir(_MAX_KEPT) for group in wanted}
        self.other_files: dict[str, Reservoir] = {}
        """By suffix."""
        self.folders_with_files: set[str] = set()
        self.unreadable_folders: dict[str, str] = {}
        """With the reason for each."""
        self.ignored_count = self.broken_link_count = 0
        self.is_complete = True
        self._pending = [self.root]
        self._visited: set[Hashable] = set()

    def run(self, budget_s: float, on_progress: Callable[[str], None], hint: str) -> None:
        """It leaves each group's files shuffled. `hint` is for a root that cannot be read."""
        deadline = time.monotonic() + budget_s
        for seen, (folder, entry) in enumerate(self._entries(), 1):
            self._sort(folder, entry)
            if seen % 256 == 0:
                count = sum(files.count for files in self.found.values())
                on_progress(f"{count:,} so far")
                if count and time.monotonic() > deadline:
                    self.is_complete = False
                    break
        if reason := self.unreadable_folders.get(self.root):
            raise InputError(f"cannot read {self.root}: {reason}.", hint)
        for files in self.found.values():
            self._rng.shuffle(files.kept)

    def relative(self, path: str) -> str:
        return path[len(self.root) :].lstrip("/")

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        """Random folders take turns, so that a walk which runs out of time is a fair sample."""
        pending, listings = self._pending, deque[Iterator[tuple[str, Entry]]]()
        while pending or listings:
            while pending and len(listings) < _MAX_OPEN_FOLDERS:
                pick = self._rng.randrange(len(pending))
                pending[pick], pending[-1] = pending[-1], pending[pick]
                listings.append(self._listing(pending.pop()))
            listing = listings.popleft()
            if found := next(listing, None):
                yield found
                listings.append(listing)

    def _listing(self, folder: str) -> Iterator[tuple[str, Entry]]:
        try:
            if (identity := self._source.identify(folder)) not in self._visited:
                self._visited.add(identity)
                yield from ((folder, entry) for entry in self._source.list(folder))
        except OSError as error:
            if folder == self.root or not folder.endswith(_SYSTEM_FOLDERS):
                self.unreadable_folders[folder] = error.strerror or str(error)

    def _sort(self, folder: str, entry: Entry) -> None:
        name = entry.path.rpartition("/")[2].lower()
        group = self._group_of(name)
        match "hidden" if name.startswith(".") else entry.type:
            case "folder":
                self._pending.append(entry.path)
                return
            case "file" if group is not None:
                self.found[group].add(entry.path, self._rng)
                self.folders_with_files.add(folder)
                return
            case "file":
                self._add_other(entry.path, suffix_of(name))
            case "broken-link" if group is not None:
                self.broken_link_count += 1
        self.ignored_count += 1

    def _group_of(self, name: str) -> str | None:
        for group, suffixes in self._wanted.items():
            if name.endswith(suffixes):
                return group
        return None

    def _add_other(self, path: str, suffix: str) -> None:
        if suffix not in self.other_files and len(self.other_files) >= _MAX_OTHER_TYPES:
            suffix = ""
        self.other_files.setdefault(suffix, Reservoir(_KEPT_OF_EACH_TYPE)).add(path, self._rng)


def suffix_of(path: str) -> str:
    return found[0] if (found := _SUFFIX.search(path.lower())) else ""


def some_sizes(paths: Sequence[str], budget_s: float = 1.5) -> list[int]:
    """Of the first files, for as long as the time lasts."""
    sizes, deadline = [], time.monotonic() + budget_s
    for path in paths[:_MAX_SIZED]:
        sizes.append(size_of(path))
        if time.monotonic() > deadline and any(sizes):
            break
    return sizes
