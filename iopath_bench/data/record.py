"""The files that a run reads, and what else lies under their folder."""

from typing import Literal

from iopath_bench.core.structs import Frozen

DataKind = Literal["images", "tokens", "volumes"]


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
    closed_folder_count: int = 0
    closed_folder_fraction: float = 0
    """Among them and the folders in which samples were found."""
    closed_folder_examples: tuple[str, ...] = ()
    """Each with the reason."""
    broken_link_count: int = 0
    """Of those that are named like samples."""
    label_file_count: int = 0
    """Masks and the like, which are of the samples' own type."""


class Dataset(Frozen, frozen=True, kw_only=True):
    path: str
    kind: DataKind = "images"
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


Framework = Literal["torch", "tensorflow"]
Cache = Literal["cold", "warm"]


class FileSizes(Frozen, frozen=True, kw_only=True):
    """A random sample of a dataset's files."""

    path: str
    sampled_count: int
    mean_bytes: float
    p10_bytes: int
    p90_bytes: int
