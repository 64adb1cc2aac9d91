"""What follows from the files that a user's loader was seen to read."""

import os
from collections import Counter
from dataclasses import dataclass
from mmap import PAGESIZE
from statistics import fmean, median
from typing import NamedTuple

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.messages import FilesChecked
from iopath_bench.data.record import Cache
from iopath_bench.pipeline.messages import MAX_SAMPLE_FILE_BYTES, FilesSeen

_MAX_REPORTED = 4096
_MAX_DECODED_PER_STORED_BYTE = 64  # a 10 kB JPEG makes 600 kB of float32


class File(NamedTuple):
    path: str
    size_bytes: int
    device: int


@dataclass(frozen=True)
class Seen:
    opens: Counter[File]
    held: set[File]
    """Kept open or mapped, as an archive or a database is."""
    mapped: set[File]
    samples: int
    """That the loader gave meanwhile."""

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys([*self.opens, *self.held]))

    @property
    def unevictable(self) -> set[File]:
        """Mapped pages stay. A file that was seen being opened was evicted before its mapping."""
        return self.mapped - self.opens.keys()

    def dataset_bytes(self, epoch_fraction: float) -> float:
        """Good and Turing's estimate: new files go on coming as often as files came just once.

        That holds for a file per sample, and not for a few shards or an index that is read once.
        """
        seen_bytes = sum(file.size_bytes for file in self.files)
        once = [file.size_bytes for file, count in self.opens.items() if count == 1]
        if len(once) < self.samples / 2:
            return seen_bytes
        return seen_bytes + len(once) * median(once) * (1 / epoch_fraction - 1)

    def summary(self, decoded_bytes: int) -> FilesSeen:
        read_bytes = Counter[int]()
        for file in self.files:
            read_bytes[file.device] += file.size_bytes * max(1, self.opens[file])
        [(device, _)] = read_bytes.most_common(1)
        files = [file for file in self.files if file.device == device][:_MAX_REPORTED]
        folders = [os.path.dirname(file.path) for file in files]
        folder = os.path.commonpath(folders)
        # A label's one page from storage would outweigh any cached read that the kernel omits.
        min_bytes = max(PAGESIZE * self.samples, decoded_bytes / _MAX_DECODED_PER_STORED_BYTE)
        return FilesSeen(
            FilesChecked([one.path for one in files], round(fmean(f.size_bytes for f in files))),
            folder if os.stat(folder).st_dev == device else folders[0],
            read_bytes.total() // self.samples,
            has_mapped_files=bool(self.mapped),
            may_read_unseen=bool(self.mapped) or read_bytes.total() < min_bytes,
        )


def choose_cache(
    asked: str,
    seen: Seen,
    epoch_fraction: float | None,
    cacheable_bytes: int,
    *,
    has_short_epochs: bool,
) -> tuple[Cache | None, bool]:
    """The state in which to judge the job, and whether to time a cold first epoch before that.

    Only an epoch shows which files there are. So if one takes long, the cache is left as it is.
    """
    if asked == "cold":
        _require_eviction(seen)
        return "cold", False
    cache: Cache | None = "warm" if seen.files and has_short_epochs else None
    if asked == "warm" or not seen.files or seen.unevictable or epoch_fraction is None:
        return cache, False
    if seen.dataset_bytes(epoch_fraction) > cacheable_bytes:
        return "cold", False
    # A sample's own file is read straight back in, whereas most of a large one would stay evicted.
    are_small = all(file.size_bytes <= MAX_SAMPLE_FILE_BYTES for file in seen.files)
    return cache, are_small


def _require_eviction(seen: Seen) -> None:
    if seen.unevictable:
        raise MeasurementError(
            f"--cache cold cannot evict {min(seen.unevictable).path}, which is memory-mapped.",
            "leave out --cache cold. `iopath storage` on its folder measures that disk.",
        )
    if not seen.files:
        raise MeasurementError(
            "--cache cold has nothing to evict: the loader was not seen to read any file.",
            "leave out --cache cold. iopath sees files that Python, cv2.imread or torchvision.io "
            "opens, and those that stay open.",
        )
