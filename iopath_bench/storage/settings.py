from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from iopath_bench.core.settings import Count, Option, Options, Seconds, Table
from iopath_bench.storage.record import Pattern

Share = Annotated[float, Meta(ge=0.01, le=100)]
# It becomes a section's title in a job file, where "global" is special.
JobName = Annotated[str, Meta(pattern=r"\A(?!global\Z|like-)[A-Za-z0-9_.-]{1,60}\Z")]


class FioJobSettings(Table, frozen=True):
    pattern: Pattern
    """small-files opens, reads and closes each file. checkpoint writes one new file through the
    page cache, and then syncs it."""
    request_bytes: Annotated[int, Meta(ge=4096, le=2**26, multiple_of=4096)]
    """A multiple of 4096."""
    depth: Annotated[int, Meta(ge=1, le=1024)] = 1
    threads: Annotated[int, Meta(ge=1, le=256)] = 1
    time_share: Share = 1
    """Of job_s."""
    enabled: bool = True


_IMAGENET_JPEG_BYTES = 110_592
_DEFAULT_JOBS = {
    "sequential-read": FioJobSettings("sequential-read", 2**20, depth=32, threads=4),
    "random-read": FioJobSettings("random-read", 4096, depth=32, threads=4),
    "latency": FioJobSettings("random-read", 4096, time_share=0.67),
    "small-files": FioJobSettings("small-files", _IMAGENET_JPEG_BYTES, threads=16),
    "small-file-latency": FioJobSettings("small-files", _IMAGENET_JPEG_BYTES, time_share=0.67),
    "sequential-write": FioJobSettings("sequential-write", 2**20, depth=32, threads=4),
    "checkpoint": FioJobSettings("checkpoint", 2**22, time_share=0.67),
}


class SweepSettings(Table, frozen=True):
    """The sweep of --like."""

    time_share: Share = 0.5
    max_readers: Annotated[int, Meta(ge=1, le=256)] = field(default=128, name="most_readers")


class StorageSettings(Table, frozen=True):
    write: Annotated[bool, Option("Also time sequential and checkpoint-style writes.")] = False
    job_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 3.3
    file_bytes: Annotated[int, Meta(ge=2**24)] = 2**33
    """The test file at most: it is as large as layout_s and the free space allow."""
    layout_s: Seconds = 4.0
    """The most time spent writing it. A set of small files gets a fifth."""
    small_files_bytes: Count = 2**27
    max_small_files: Count = field(default=1024, name="most_small_files")
    stall_timeout_s: Seconds = 20.0
    """A file system that is silent for this long has hung."""
    slow_open_s: Seconds = 0.001
    """Warn from here, if it is also a third of a small file's time."""
    warn_variation_fraction: Annotated[float, Meta(gt=0)] = 0.25
    checkpoint_bytes: Annotated[
        int,
        Meta(ge=1, le=2**62),
        Option("The checkpoint to estimate.", "SIZE", keyword="checkpoint_size"),
    ] = 100_000_000_000
    like: SweepSettings = SweepSettings()
    jobs: dict[JobName, FioJobSettings] = field(default_factory=_DEFAULT_JOBS.copy)


class StorageOptions(Options, frozen=True):
    """What can this storage deliver?"""

    tables = ("storage",)
    positional = ("folder",)

    folder: Annotated[
        str | Path | None,
        Option(
            "A folder on the storage. Only iopath's own files are used.", "DIR", given_as="argument"
        ),
    ] = None
    like: Annotated[
        str | Path | None,
        Option("Also read files of its size, with more and more readers.", "DATASET", names="file"),
    ] = None
    source: Annotated[
        str | Path | None,
        Option(
            "Judge saved fio output: JSON, normal or terse.",
            "FILE|-",
            flags=("--from",),
            names="file",
        ),
    ] = None
