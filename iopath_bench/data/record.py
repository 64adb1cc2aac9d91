"""The files that a run reads, and what else lies under their folder."""

from typing import Literal

from msgspec import field

from iopath_bench.core.structs import Frozen

DataKind = Literal["images", "tokens", "volumes"]
"""What a model trains on. Any number of formats may hold each kind of sample."""
Framework = Literal["torch", "tensorflow"]
Cache = Literal["cold", "warm"]


def scheme_of(path: str) -> str:
    """Of a URL. It is empty for a local path."""
    scheme, separator, _ = path.partition("://")
    return scheme if separator and "/" not in scheme else ""


def is_local(path: str) -> bool:
    return not scheme_of(path)


class OtherFiles(Frozen, frozen=True, kw_only=True):
    """Files of one type that the loaders do not read."""

    suffix: str
    """Empty for those that have none."""
    file_count: int
    total_bytes: float
    """Estimated from a sample."""


class LeftOut(Frozen, frozen=True, kw_only=True):
    other_files: tuple[OtherFiles, ...] = ()
    """The most bytes first. Those that are named as annotations are not among them."""
    unreadable_folder_count: int = field(default=0, name="closed_folder_count")
    unreadable_folder_fraction: float = field(default=0, name="closed_folder_fraction")
    """Among them and the folders in which samples were found."""
    unreadable_folders: tuple[str, ...] = field(default=(), name="closed_folder_examples")
    """The first few, each with the reason."""
    broken_link_count: int = 0
    """Of those that are named like samples."""
    label_file_count: int = 0
    """Masks and the like, which are of the samples' own type."""


class Dataset(Frozen, frozen=True, kw_only=True):
    path: str
    kind: DataKind = "images"
    format: str | None = None
    """`None` in the records of 0.1.0."""
    generated: bool
    file_count: int
    fully_listed: bool
    """False where listing ran out of time, so that the counts are lower bounds."""
    class_count: int
    mean_file_bytes: float
    fixed_sample_bytes: int | None = None
    """Where a file holds many samples."""
    ignored_count: int
    """Entries left out unopened: hidden files, other file types, broken links."""
    left_out: LeftOut = LeftOut()
    is_all_labels: bool = False
    """Every file's path has a word such as "masks"."""
    unreadable_count: int = 0
    """Images that the loader met and could not decode."""
    unreadable_fraction: float | None = None
    """An estimate of their share of the whole dataset."""
    unreadable_examples: tuple[str, ...] = ()

    @property
    def sample_bytes(self) -> float:
        return self.fixed_sample_bytes or self.mean_file_bytes or 1

    @property
    def total_bytes(self) -> float:
        return self.file_count * self.mean_file_bytes

    @property
    def sample_count(self) -> int:
        return round(self.total_bytes / self.sample_bytes)

    @property
    def is_streamed(self) -> bool:
        """Each worker reads files of its own, so there can be no more workers than files."""
        return self.kind != "images" or self.fixed_sample_bytes is not None

    @property
    def file_noun(self) -> str:
        return self.kind.removesuffix("s") + (" shard" if self.fixed_sample_bytes else "")


class FileSizes(Frozen, frozen=True, kw_only=True):
    """A random sample of a dataset's files."""

    path: str
    sampled_count: int
    mean_bytes: float
    p10_bytes: int
    p90_bytes: int
