from typing import Annotated

from msgspec import Meta

from iopath_bench.core.settings import Count, Seconds, Table
from iopath_bench.storage.record import Pattern

Share = Annotated[float, Meta(ge=0.01, le=100)]
# It becomes a section's title in a job file, where "global" is special.
JobName = Annotated[str, Meta(pattern=r"\A(?!global\Z|like-)[A-Za-z0-9_.-]{1,60}\Z")]


class FioJobSettings(Table, frozen=True, kw_only=True):
    pattern: Pattern
    request_bytes: Annotated[int, Meta(ge=4096, le=2**26, multiple_of=4096)]
    depth: Annotated[int, Meta(ge=1, le=1024)] = 1
    threads: Annotated[int, Meta(ge=1, le=256)] = 1
    time_share: Share = 1
    enabled: bool = True


class SweepSettings(Table, frozen=True, kw_only=True):
    time_share: Share
    most_readers: Annotated[int, Meta(ge=1, le=256)]


class StorageSettings(Table, frozen=True, kw_only=True):
    write: bool
    job_s: Annotated[float, Meta(ge=0.1, le=86_400)]
    file_bytes: Annotated[int, Meta(ge=2**24)]
    layout_s: Seconds
    small_files_bytes: Count
    most_small_files: Count
    stall_timeout_s: Seconds
    slow_open_s: Seconds
    warn_variation_fraction: Annotated[float, Meta(gt=0)]
    checkpoint_bytes: Annotated[int, Meta(ge=1, le=2**62)]
    like: SweepSettings
    jobs: dict[JobName, FioJobSettings]
