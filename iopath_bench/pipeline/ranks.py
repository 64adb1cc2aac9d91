"""Where a run's ranks go, and how a job is started on all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.pipeline.messages import OnEveryRank, RankJob, UserCodeOnEveryRank
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.process.messages import Job
from iopath_bench.process.torchrun import Cluster, find_cluster, torchrun
from iopath_bench.system.gpu import visible_gpus
from iopath_bench.system.installed import require_modules
from iopath_bench.system.record.machine import CACHEABLE_SHARE_OF_MEMORY, Machine

_FRAMEWORK_BYTES = 600_000_000
_MIN_CACHEABLE_BYTES = 2**26


@dataclass(frozen=True)
class Placement:
    local_ranks: int = 1
    cluster: Cluster = field(default_factory=Cluster)
    gpus: tuple[str, ...] = ()

    @property
    def rank_count(self) -> int:
        return self.local_ranks * self.cluster.node_count

    @property
    def spans_nodes(self) -> bool:
        """Each node has its own iopath, so all must run the same trials without conferring."""
        return self.cluster.node_count > 1

    def cacheable_bytes(self, machine: Machine, queued_bytes: int = 0) -> int:
        """What is left for the page cache, once each rank has its memory."""
        usable = machine.usable_memory_bytes
        left = usable - self.local_ranks * (_FRAMEWORK_BYTES + queued_bytes)
        return max(min(int(CACHEABLE_SHARE_OF_MEMORY * usable), left), _MIN_CACHEABLE_BYTES)

    def launches(self, jobs: Sequence[RankJob]) -> Iterator[tuple[list[str], Job]]:
        """Each worker to start, as its launcher and its job."""
        if self.rank_count == 1 or not jobs:
            yield from (([], job) for job in jobs)
            return
        # torchrun is slow to start, so jobs share it. A user's function needs a fresh process.
        is_users = jobs[0].runs_user_code
        for group in [[job] for job in jobs] if is_users else [list(jobs)]:
            launcher, rendezvous = torchrun(self.cluster, self.local_ranks)
            kind = UserCodeOnEveryRank if is_users else OnEveryRank
            yield launcher, kind(jobs=group, rendezvous=rendezvous, gpus=self.gpus)


def place_ranks(settings: SaturateSettings, machine: Machine, *, on_gpus: bool) -> Placement:
    count, cluster = settings.gpus or 1, find_cluster() if settings.gpus else Cluster()
    if settings.verify and cluster.node_count > 1:
        raise InputError(
            "--verify works on one node.", "leave it out, or run it on one node alone."
        )
    if count * cluster.node_count == 1:
        return Placement()
    require_modules("--gpus, for torchrun,", ["torch"], "torch")
    if not on_gpus:
        return Placement(count, cluster)
    visible = visible_gpus(len(machine.gpus) if machine.gpus else count)
    if len(visible) < count:
        raise InputError(
            f"--gpus {count} asks for more than the {units.count(len(visible), 'visible GPU')}.",
            "to see whether this node could feed that many, add --emulate.",
        )
    # Several iopaths on one host share its GPUs out, unless the launcher already has.
    own = visible[cluster.place_on_host * count :][:count]
    return Placement(count, cluster, tuple(own if len(own) == count else visible[:count]))
