"""What is asked of this topic's workers, and what they answer."""

from typing import Literal

import msgspec

from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.messages import Files
from iopath_bench.data.record import Cache, Framework
from iopath_bench.models.record import Consumer
from iopath_bench.pipeline.record.feed import GpuDecoding, SlowTail, Trial, TrialName
from iopath_bench.pipeline.settings import Timing
from iopath_bench.process.messages import Job, Message


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    files: Files
    cache: Cache
    folder: str | None
    """A scratch folder on the files' own file system, where there can be one."""
    preload_limit_bytes: int
    timing: Timing
    clock_origin_s: float
    """The run's start on CLOCK_MONOTONIC, which all processes of a machine share."""


class TimeReads(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.reads:time_reads"

    conditions: Conditions
    name: TrialName
    pattern: ReadPattern
    readers: int
    sample_bytes: int
    on_stand_ins: bool
    """Read large files of random bytes, in place of shards that do not exist yet."""
    is_direct: bool = False
    """Read cold with O_DIRECT, and evict nothing."""


class Training(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    framework: Framework
    loaders: list[str]
    """Those that can run here."""
    batch_size: int
    seed: int
    consumer: Consumer
    emulated_samples_per_s: float | None


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    loader: str
    workers: int
    source: Cache | Literal["memory"]


class TimeFeed(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.feed:time_feed"

    conditions: Conditions
    training: Training
    setup: Setup
    with_first_epoch: bool
    costs_below_fraction: float
    """Time each loader's cost too, if less than this share of the ceiling is delivered."""
    thresholds: tuple[float, ...]
    """The starved fractions at which the verdict changes."""
    cores: int


class TryFixes(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.feed:time_feed"

    conditions: Conditions
    training: Training
    setups: dict[str, Setup]


class OnEveryRank(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.every_rank:run_with_other_ranks"

    jobs: list[TimeReads | TimeFeed | TryFixes]
    meeting_place: tuple[str, int]
    gpus: list[str]
    """For each local rank, its value of CUDA_VISIBLE_DEVICES."""


class TimeWorkload(Job, frozen=True, kw_only=True):
    runner = "pipeline.worker.workload.trials:time_workload"
    runs_user_code = True

    path: str
    function: str
    emulated_samples_per_s: float | None
    workers: int | None
    keeps_workers: bool = False
    fix: str | None = None
    """With a fix's id, only the fed step is timed."""
    inbox: str | None = None
    thresholds: tuple[float, ...] = ()
    timing: Timing
    clock_origin_s: float


class WorkloadReady(Message, frozen=True):
    consumer: Consumer


class ConsumerReady(Message, frozen=True, kw_only=True):
    framework_version: str
    device: str | None
    gpu_address: str | None
    precision: str | None
    batch_bytes: int
    is_pinned: bool | None


class TrialDone(Message, frozen=True):
    trial: Trial


class FilesRead(Message, frozen=True):
    unreadable: list[str]
    unreadable_fraction: float
    """Of the files that the loader tried."""
    slow_tail: SlowTail | None


class SampleCosts(Message, frozen=True):
    cpu_s: dict[str, float]
    """By loader."""


class LoaderFailed(Message, frozen=True):
    """One that was timed only to predict a fix."""

    loader: str
    message: str
    hint: str | None


class GpuDecodingTimed(Message, frozen=True):
    decoding: GpuDecoding


class GpuDecodingFailed(Message, frozen=True):
    message: str
    hint: str | None
