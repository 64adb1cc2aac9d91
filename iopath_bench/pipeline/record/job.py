"""What is seen of the user's own job, by `watch` or by `saturate --workload`.

Totals cover the judged time: steady training and its epoch boundaries, or everything that was
watched where the job could not be seen from inside.
"""

from collections.abc import Mapping
from typing import Literal, Self

import msgspec

from iopath_bench.core.structs import Frozen
from iopath_bench.data.record import Framework
from iopath_bench.pipeline.record.feed import FeedVerdict
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.timeline import Phase
from iopath_bench.system.record.volume import IoLimit

BlindSpot = Literal[
    "other-thread", "in-graph", "dropped", "unhooked", "shared-gpu", "other-runs", "cgroup"
]


class JobLoader(Frozen, frozen=True, kw_only=True):
    framework: Framework | None
    name: str
    batch_size: int | None
    workers: int | None
    """For tf.data, the most parallel calls of a map. `None` is AUTOTUNE, or not known."""
    is_evaluation: bool = False
    is_training: bool | None = None
    """Where the framework says so, as Keras's `fit` does."""
    queue_batches: int = 0
    is_persistent: bool | None = None
    is_pinned: bool | None = None
    is_prefetched: bool | None = None
    calls_python: bool | None = None
    maps: int | None = None
    """Of a tf.data pipeline."""
    is_iterable: bool | None = None
    """Each worker then yields its own part of the dataset, which may be empty."""
    shards: int | None = None

    @property
    def workers_setting(self) -> str:
        if self.framework == "tensorflow":
            return "num_parallel_calls"
        return "workers" if self.name == "ImageLoader" else "num_workers"

    @property
    def is_dataloader(self) -> bool:
        return self.is_pinned is not None

    @property
    def is_opaque(self) -> bool:
        """Such as a generator. It may have no workers, or more than it has shards for."""
        return self.framework is None and self.workers is None

    @property
    def lacks_prefetch(self) -> bool:
        return self.framework == "tensorflow" and self.is_prefetched is False


class Use(Frozen, frozen=True, kw_only=True):
    """Of one process or several. Times add up over threads, unless they say otherwise."""

    alive_s: float = 0
    """Added up over processes."""
    cpu_s: float = 0
    run_queue_s: float | None = None
    main_cpu_s: float = 0
    main_run_queue_s: float | None = None
    """Of main threads alone, as is the one before."""
    blocked_s: float = 0
    """Waiting for storage. This and the next two are sampled."""
    opening_s: float = 0
    """The part of that which was seen to be for opening a file, and not for its bytes."""
    asleep_s: float = 0
    """Of main threads alone: waiting for anything else."""
    requested_bytes: int | None = None
    storage_bytes: int | None = None

    @property
    def asleep_fraction(self) -> float | None:
        return self.asleep_s / self.alive_s if self.alive_s else None


class Place(Frozen, frozen=True, kw_only=True):
    """Where the training thread was found between fetches."""

    where: str
    method: str | None
    fraction: float


class Loop(Frozen, frozen=True, kw_only=True):
    """The steady time of a loop that may train or evaluate: no backward pass shows which."""

    where: str
    duration_s: float
    wait_s: float

    @property
    def wait_fraction(self) -> float:
        return self.wait_s / self.duration_s


class Training(Frozen, frozen=True, kw_only=True):
    """One process's loop, as timed from inside."""

    loader: JobLoader
    """The one that it waited for longest."""
    phases_s: dict[Phase, float]
    batches: int
    samples: int | None
    epoch_boundaries: int
    checkpoints: int
    steady_wait_s: float
    steady_wait_cpu_s: float
    """The training thread's own work inside `next()`."""
    boundary_wait_s: float
    evaluation_wait_s: float
    epilogue_s: float = 0
    """From its last call until it was last heard from."""
    python_fraction: float | None = None
    """The share of the time for which a tf.data pipeline was inside its Python functions."""
    places: tuple[Place, ...]
    active_workers: float | None = None
    """Those that still had batches to give, on average while it waited."""
    checkpoint_cpu_s: float | None = None
    evaluation_loader: JobLoader | None = None
    evaluation_start_wait_s: float | None = None
    """The part of the evaluation's wait that was for each loop's first batch."""
    timed_backward_passes: int | None = None
    """Those that belong to a step of a timed loop. The next field has the others."""
    untimed_backward_passes: int | None = None
    unsorted_loops: tuple[Loop, ...] = ()

    @property
    def running_s(self) -> float:
        """All but its start-up."""
        return sum(seconds for phase, seconds in self.phases_s.items() if phase != "start-up")

    @property
    def judged_s(self) -> float:
        return self.phases_s.get("steady", 0) + self.phases_s.get("epoch-boundary", 0)

    @property
    def saving_s(self) -> float:
        return self.phases_s.get("checkpoint", 0)

    @property
    def between_loops_s(self) -> float:
        """Its own work at epoch boundaries."""
        return self.phases_s.get("epoch-boundary", 0) - self.boundary_wait_s

    @property
    def wait_s(self) -> float:
        return self.steady_wait_s + self.boundary_wait_s

    @property
    def wait_fraction(self) -> float | None:
        return self.wait_s / self.judged_s if self.judged_s else None

    @property
    def samples_per_s(self) -> float | None:
        """With the time that goes in saving and evaluating."""
        return self.samples / self.running_s if self.samples and self.judged_s else None


class Rank(Frozen, frozen=True, kw_only=True):
    number: int
    pid: int
    training: Training | None
    own: Use
    workers: Use
    """Leaving out dormant ones, such as those that another loader keeps for evaluation."""
    saving: Use | None = None
    """Its own use while it saved checkpoints."""
    gpu_address: str | None = None
    gpu_idle_fraction: float | None = None
    starved_fraction: float | None = None


class Worker(Frozen, frozen=True, kw_only=True):
    pid: int
    rank_pid: int
    use: Use
    memory: tuple[tuple[float, int], ...]
    """Times, and its share of anonymous memory then."""


class DiskUse(Frozen, frozen=True, kw_only=True):
    """Everyone's, and not the job's alone."""

    name: str
    reads_per_s: float
    read_bytes_per_s: float
    read_await_s: float | None
    writes_per_s: float
    written_bytes_per_s: float
    write_await_s: float | None
    busy_fraction: float

    @classmethod
    def over(cls, seconds: float, name: str, grown: Mapping[str, float]) -> Self:
        """From how much a `DiskSample`'s totals grew in that time."""
        reads, writes = grown["reads"], grown["writes"]
        return cls(
            name=name,
            reads_per_s=reads / seconds,
            read_bytes_per_s=grown["read_bytes"] / seconds,
            read_await_s=grown["read_wait_s"] / reads if reads else None,
            writes_per_s=writes / seconds,
            written_bytes_per_s=grown["written_bytes"] / seconds,
            write_await_s=grown["write_wait_s"] / writes if writes else None,
            busy_fraction=min(1, grown["busy_s"] / seconds),
        )


class JobFeed(FeedVerdict, frozen=True, kw_only=True, tag="job"):
    name: str
    """The program and its script. Other arguments are left out, as they may hold secrets."""
    exit_code: int | None = None
    """Below 0, the signal that ended it. `None` while it runs, or if iopath did not start it."""
    judged_s: float = 0
    use: Use = Use()
    throttled_s: float | None = None
    evidence: Evidence = Evidence()
    ranks: tuple[Rank, ...] = ()
    workers: tuple[Worker, ...] = ()
    """The latest 256."""
    disks: tuple[DiskUse, ...] = ()
    io_limits: tuple[IoLimit, ...] = ()
    """The job's cgroups' caps on those disks."""
    probed_file_bytes: float | None = None
    """The size of what the storage trials count as a sample."""
    may_read_unseen: bool = False
    """A workload maps files, or those that it was seen to open are too small to be its data."""
    blind_spots: list[BlindSpot] = msgspec.field(default_factory=list)
    is_launched: bool | None = None
    """Whether iopath started it, and so could time it from inside."""
    starved_is_lower_bound: bool = False
    """Enough of the lost time could be hidden to change the verdict."""
    lockstep_wait_s: float | None = None
    """Of ranks that wait for each other: the longest wait of any rank, added up over the steps."""
    evaluation_cores: float | None = None
    """What the job used while it evaluated."""

    @property
    def was_sampled(self) -> bool:
        return bool(self.ranks and self.judged_s)

    @property
    def rank_count(self) -> int:
        return len(self.rank_samples_per_s) or len(self.ranks) * self.node_count or 1

    @property
    def sample_bytes(self) -> float | None:
        return self.stored_sample_bytes

    def gpu_idle_fraction(self, rank: Rank) -> float | None:
        """Another program's kernels would hide this job's idleness."""
        return None if "shared-gpu" in self.blind_spots else rank.gpu_idle_fraction

    @property
    def max_gpu_idle_fraction(self) -> float | None:
        idles = map(self.gpu_idle_fraction, self.ranks)
        return max((idle for idle in idles if idle is not None), default=None)

    @property
    def overall_samples_per_s(self) -> float | None:
        rates = [rank.training.samples_per_s if rank.training else None for rank in self.ranks]
        return sum(filter(None, rates)) if rates and all(rates) else None

    @property
    def trainings(self) -> list[Training]:
        return [rank.training for rank in self.ranks if rank.training]

    @property
    def worst_rank(self) -> Rank:
        """Ranks wait for each other, so this one sets the pace."""
        return max(self.ranks, key=lambda one: (one.starved_fraction or 0, -one.workers.asleep_s))
