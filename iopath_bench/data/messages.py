"""What is asked of this topic's workers, and what they answer."""

from collections.abc import Sequence

import msgspec

from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.record import DataKind, Dataset, FileSizes
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.ranks import Ranks


class Files(msgspec.Struct, frozen=True):
    """A shuffled sample of a dataset, small enough to hand to a worker."""

    paths: list[str]
    labels: list[int]
    format: str = ""
    """Empty for files that are read and never decoded."""

    def select(self, indices: Sequence[int]) -> "Files":
        paths = [self.paths[index] for index in indices]
        return Files(paths, [self.labels[index] for index in indices], self.format)

    def share_of(self, ranks: Ranks) -> "Files":
        return self.select(range(ranks.rank % len(self.paths), len(self.paths), ranks.count))


class ListFiles(Job, frozen=True, kw_only=True):
    runner = "data.worker.listing:list_files"

    folder: str
    """A path or a URL."""
    kind: DataKind
    seed: int
    spot_checks: bool = False
    """Open a few of the files, to see what share of them can be read."""


class GenerateFiles(Job, frozen=True, kw_only=True):
    runner = "data.worker.generating:generate_files"

    folder: str
    draft_folder: str
    """On the same file system. The set is built here, and moved to `folder` once whole."""
    kind: DataKind
    count: int
    processes: int


class SizeFiles(Job, frozen=True, kw_only=True):
    runner = "data.worker.sizing:size_files"

    path: str


class CheckFiles(Job, frozen=True, kw_only=True):
    runner = "data.worker.sizing:check_files"

    paths: list[str]


class FilesListed(Message, frozen=True):
    dataset: Dataset
    files: Files
    read_pattern: ReadPattern | None = None
    """Where the files are shards, their format's."""


class FilesSized(Message, frozen=True):
    sizes: FileSizes


class FilesChecked(Message, frozen=True):
    paths: list[str]
    """Those that are still regular files, and not empty."""
    mean_bytes: int
