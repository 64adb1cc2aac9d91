"""How well the input path feeds a training step: what every target has, and a catalog model."""

from typing import Literal

import msgspec

from iopath_bench.core.structs import Frozen, Interval
from iopath_bench.data.record import Cache, Dataset, Framework
from iopath_bench.models.record import Consumer
from iopath_bench.pipeline.record.fixes import Fix, Needs
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.timeline import Timed

ColdReads = Literal["from-storage", "from-cache", "from-memory", "unknown"]
StageName = Literal["storage", "decode", "copy"]
Bottleneck = Literal[
    "none",
    "storage-bandwidth",
    "storage-iops",
    "storage-latency",
    "cpu",
    "workers",
    "transfer",
    "contention",
    "unknown",
]
MORE_READERS = 4
"""How many times the job's readers probe for a cap on storage."""
TrialName = Literal[
    "ceiling",
    "busy-ceiling",
    "decoding-ceiling",
    "delivered",
    "first-epoch",
    "storage",
    "storage-more-readers",
    "storage-whole-files",
    "storage-small-requests",
    "storage-stream",
    "storage-records",
    "decode",
    "copy",
    "fix",
]


class Trial(Timed, frozen=True, kw_only=True):
    """Its rate is the total over all ranks, and its steps are those of this node's first."""

    name: TrialName
    rank_samples_per_s: tuple[float, ...] = ()
    first_step_s: float | None = None
    readers: int | None = None
    fix: str | None = None
    evidence: Evidence = Evidence()


class Stage(Frozen, frozen=True):
    name: StageName
    samples_per_s: float | None
    bytes_per_s: float | None = None


class SlowTail(Frozen, frozen=True, kw_only=True):
    """The samples that took over ten times the median CPU time."""

    median_s: float
    slowest_s: float
    sample_fraction: float
    time_fraction: float
    examples: tuple[str, ...]


class GpuDecoding(Frozen, frozen=True, kw_only=True):
    """One GPU's decoder, flat out, beside the step of the `decoding-ceiling` trial."""

    samples_per_s: float
    sample_cpu_s: float
    """Of the thread that drives it."""


class Supply(Frozen, frozen=True, kw_only=True):
    """An estimate of how much of an absent accelerator's demand this node could meet."""

    accelerator: str
    demand_samples_per_s: float
    demand_source: str
    supplied_fraction: float


class FeedVerdict(Frozen, frozen=True, kw_only=True, tag_field="kind"):
    """What is said of any training loop, be it iopath's or the user's. Rates are over all ranks."""

    consumer: Consumer
    demand_source: str | None = None
    """Where an emulated consumer's pace comes from."""
    ceiling_samples_per_s: float | None = None
    delivered_samples_per_s: float | None = None
    starved_fraction: float | None = None
    starved_is_estimate: bool = False
    starved_interval: Interval | None = None
    bottleneck: Bottleneck = "unknown"
    stages: tuple[Stage, ...] = ()
    fixes: tuple[Fix, ...] = ()
    trials: tuple[Trial, ...] = ()
    inconclusive: Literal["noise", "cached-reads"] | None = None
    """Why the two rates give no verdict."""
    first_epoch_samples_per_s: float | None = None

    cache: Cache | None = None
    """Warm also where reads could not be made cold. `None` where it was left as it was."""
    cold_reads: ColdReads | None = None
    """Where the reads that were meant to be cold came from."""
    stored_sample_bytes: int | None = None
    """What is read from files for one sample, where no dataset's own size gives that."""
    node_count: int = 1
    gpu_address: str | None = None
    gpu_local_cpus: tuple[int, ...] = ()

    def trial(self, name: TrialName) -> Trial | None:
        return next((trial for trial in self.trials if trial.name == name), None)

    def rate(self, name: TrialName) -> float | None:
        trial = self.trial(name)
        return trial.samples_per_s if trial else None

    @property
    def rank_samples_per_s(self) -> tuple[float, ...]:
        """Empty for one rank, and where no trial was timed."""
        delivered = self.trial("delivered")
        return delivered.rank_samples_per_s if delivered else ()

    @property
    def is_starved(self) -> bool:
        return self.bottleneck != "none" and self.inconclusive is None

    @property
    def storage_is_untested(self) -> bool:
        """The judged reads were to be cold, came from memory, and were fast for that."""
        is_cached = self.cold_reads in ("from-cache", "from-memory")
        is_slow_anyway = self.bottleneck.startswith("storage")
        return is_cached and not is_slow_anyway and self.trial("first-epoch") is None


class Feed(FeedVerdict, frozen=True, kw_only=True, tag="model"):
    model: str
    framework: Framework
    framework_version: str | None = None
    loader: str
    workers: int
    """For each rank, as is the batch size."""
    batch_size: int
    batch_bytes: int | None = None
    decodes_on_gpu: bool = False
    sends_float32: bool | None = None
    is_pinned: bool | None = None
    rank_count: int = 1
    cache: Cache
    cacheable_bytes: int | None = None
    dataset: Dataset

    device: str | None = None
    precision: str | None = None

    restarting_samples_per_s: float | None = None
    """An estimate for workers that start anew for each epoch, where that costs 5% or more."""
    needs: Needs | None = None
    sample_cpu_s: dict[str, float] = msgspec.field(default_factory=dict)
    """By loader: the CPU time to make one sample, with every core busy."""
    gpu_decoding: GpuDecoding | None = None
    slow_tail: SlowTail | None = None
    supplies: tuple[Supply, ...] = ()

    @property
    def name(self) -> str:
        return self.model

    @property
    def sample_bytes(self) -> float:
        """As this run's loader reads them."""
        return self.stored_sample_bytes or self.dataset.sample_bytes
