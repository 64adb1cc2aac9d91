"""What is asked of this topic's workers, and what they answer."""

from typing import Literal

import msgspec

from iopath_bench.data.catalog import Loader, ReadPattern
from iopath_bench.data.messages import Files, FilesChecked
from iopath_bench.data.record import Cache
from iopath_bench.models.record import Consumer
from iopath_bench.pipeline.record.feed import GpuDecoding, SlowTail, Trial, TrialName
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.process.messages import Failed, Job, Message

MAX_SAMPLE_FILE_BYTES = 2**23
"""A larger file of a user's job is taken to hold many samples."""


class Data(msgspec.Struct, frozen=True, kw_only=True):
    files: Files
    cache: Cache | None
    """With `None` they are read with O_DIRECT, which leaves the page cache as it is."""
    scratch: str | None = None
    """A folder on the files' own file system, where there can be one."""
    max_preloaded_bytes: int = 0
    """For a warm trial. With 0, the files are in the page cache already."""


class TimedJob(Job, frozen=True, kw_only=True):
    """It answers with a `TrialDone` for each trial."""

    settings: SaturateSettings
    clock_origin_s: float
    """The run's start on CLOCK_MONOTONIC, which all processes of a machine share."""


class TimeReads(TimedJob, frozen=True, kw_only=True):
    runner = "pipeline.worker.reads:time_reads"

    data: Data
    name: TrialName = "storage"
    pattern: ReadPattern
    readers: int
    sample_bytes: int
    on_stand_ins: bool = False
    """Read large files of random bytes, in place of shards that do not exist yet."""


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    loader: str
    workers: int
    source: Cache | Literal["memory"]


class TimeModel(TimedJob, frozen=True, kw_only=True):
    runner = "pipeline.worker.model:time_model"

    data: Data
    loaders: dict[str, Loader]
    setup: Setup
    batch_size: int
    consumer: Consumer
    emulated_samples_per_s: float | None
    cores: int
    with_first_epoch: bool
    fixes: tuple[Fix, ...] = ()
    """With any, only the fed step is timed, once for each."""


class TimeFunction(TimedJob, frozen=True, kw_only=True):
    runner = "pipeline.worker.function:time_function"
    runs_user_code = True

    path: str
    function: str
    emulated_samples_per_s: float | None
    workers: int | None
    cacheable_bytes: int
    probe_address: str | None = None
    fix: Fix | None = None
    """With one, only the fed step is timed."""


RankJob = TimeReads | TimeModel | TimeFunction


class OnEveryRank(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.trials:run_on_every_rank"

    jobs: list[RankJob]
    rendezvous: tuple[str, int]
    gpus: tuple[str, ...]
    """One for each local rank, as CUDA_VISIBLE_DEVICES names them."""


class UserCodeOnEveryRank(OnEveryRank, frozen=True, kw_only=True):
    runs_user_code = True


class TrialDone(Message, frozen=True):
    trial: Trial


class GpuFound(Message, frozen=True):
    """The step runs on a GPU."""

    address: str | None


class ModelBuilt(Message, frozen=True, kw_only=True):
    """Each is a field of the feed."""

    framework_version: str
    device: str | None
    precision: str | None
    batch_bytes: int
    is_pinned: bool | None


class CostsTimed(Message, frozen=True):
    sample_cpu_s: dict[str, float]


class GpuDecodingTimed(Message, frozen=True):
    decoding: GpuDecoding


class CacheSet(Message, frozen=True):
    """The state of the page cache in which a user's loader is judged."""

    cache: Cache | None


class FilesRead(Message, frozen=True):
    unreadable: list[str]
    unreadable_fraction: float
    """Of the files that the loader tried."""
    slow_tail: SlowTail | None


class FilesSeen(Message, frozen=True):
    """Those that a user's loader read, on the file system that it read the most from."""

    files: FilesChecked
    folder: str
    max_sample_bytes: int
    """What is read for one sample, if each file is read whole."""
    has_mapped_files: bool
    may_read_unseen: bool


class LoaderFailed(Message, frozen=True):
    """One that was timed only to predict a fix."""

    loader: str
    failure: Failed
