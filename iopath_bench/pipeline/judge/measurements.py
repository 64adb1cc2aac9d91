"""The evidence that is judged, in one shape for every target. Any part of it may be missing.

| Part                          | A catalog model | A user's function | A user's command  |
|-------------------------------|-----------------|-------------------|-------------------|
| A ceiling, among the trials   | yes             | yes               | no                |
| `stages`, `own`, `loaders`    | yes             | no                | no                |
| Storage probes, among trials  | if needed       | if needed         | if needed         |
| `job`, `loading`              | no              | yes               | yes               |
| `training`, `loader`          | `loader`        | yes               | if it was timed   |
| `counters`                    | yes             | yes               | yes               |

A rule asks whether the part that it needs is there, and never which target was run.
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

from msgspec.structs import replace

from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.data.catalog import Loader
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pipeline.judge.cores import cores_are_full, with_free_cores, without_idle_steal
from iopath_bench.pipeline.judge.loading import Loading, loading_of
from iopath_bench.pipeline.record.feed import Feed, Trial
from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Training
from iopath_bench.pipeline.settings import Thresholds, WatchSettings
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.volume import Volume


class Stages(NamedTuple):
    """Reading and decoding, each timed alone, and the two rates that they are to explain."""

    ceiling: Trial
    delivered: Trial
    storage: Trial
    decode: Trial


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measurements:
    feed: Feed | JobFeed
    """With whatever has been concluded so far."""
    machine: Machine
    volume: Volume | None
    links: list[DeviceLink]
    fio: list[StorageResult]
    loaders: Mapping[str, Loader]
    """The reference loaders that can run here."""
    thresholds: Thresholds
    job_thresholds: WatchSettings

    def concluding(self, **conclusions: object) -> Self:
        return dataclasses.replace(self, feed=replace(self.feed, **conclusions))

    @property
    def own(self) -> Feed | None:
        """Where the loader is one of iopath's, which knows its dataset and its batches."""
        return self.feed if isinstance(self.feed, Feed) else None

    @property
    def job(self) -> JobFeed | None:
        """Where a user's processes were sampled."""
        return self.feed if isinstance(self.feed, JobFeed) else None

    @cached_property
    def stages(self) -> Stages | None:
        """A user's loader cannot be made to decode without reading."""
        found = {one.name: one for one in self.feed.trials if one.name in Stages._fields}
        return Stages(**found) if self.own and len(found) == len(Stages._fields) else None

    @cached_property
    def loading(self) -> Loading | None:
        """Of the rank that sets the pace, as is `training`."""
        job = self.job
        return loading_of(job.worst_rank, job.judged_s) if job and job.was_sampled else None

    @cached_property
    def training(self) -> Training | None:
        return self.job.worst_rank.training if self.job and self.job.was_sampled else None

    @cached_property
    def loader(self) -> JobLoader | None:
        if (own := self.own) is None:
            return self.training.loader if self.training else None
        dataset = own.dataset
        is_sharded = dataset.is_streamed and dataset.fully_listed and not dataset.generated
        return JobLoader(
            framework=own.framework,
            name=own.loader,
            batch_size=own.batch_size,
            workers=own.workers,
            is_pinned=own.is_pinned,
            shards=dataset.file_count if is_sharded else None,
        )

    @property
    def counters(self) -> Evidence:
        """The operating system's, while the step was fed."""
        if self.job:
            return self.job.evidence
        delivered = self.feed.trial("delivered")
        return delivered.evidence if delivered else Evidence()

    @property
    def cores_are_full(self) -> bool:
        return cores_are_full(self.counters, self.machine)

    @property
    def cores_each(self) -> float:
        """For each rank, as are `workers` and `shards_each`."""
        return self.machine.usable_cores * self.feed.node_count / self.feed.rank_count

    @property
    def workers(self) -> int | None:
        """Those that have work. 0 where the training thread loads, and `None` if not known."""
        return self.loading.workers if self.loading else self.own.workers if self.own else None

    @property
    def shards_each(self) -> int | None:
        shards = self.loader.shards if self.loader else None
        return shards and max(1, shards // self.feed.rank_count)

    @property
    def idle_workers(self) -> int:
        return self.loading.idle_workers if self.loading else 0

    @property
    def lacks_shards(self) -> bool:
        """A further worker would have nothing to read."""
        return bool(self.idle_workers) or 0 < (self.shards_each or 0) <= (self.workers or 0)

    @property
    def workers_setting(self) -> str:
        if self.own:
            return "--workers"
        return self.loader.workers_setting if self.loader else "num_workers"

    @property
    def overlaps_the_copy(self) -> bool:
        """The usual loop copies a batch to the GPU and then trains on it, so the two add up."""
        loader = self.loaders.get(self.own.loader) if self.own else None
        return loader is not None and loader.overlaps_the_copy


def measurements_in(
    record: Record, profile: Profile, loaders: Mapping[str, Loader]
) -> Measurements:
    feed, machine = record.feed, record.machine
    if feed is None or machine is None:
        raise ValueError("a record needs a feed and a machine to be diagnosed")
    # What an earlier diagnosis concluded must not sway this one.
    feed = replace(feed, starved_fraction=None, inconclusive=None, bottleneck="unknown", fixes=())
    return Measurements(
        feed=_of_a_job(feed, machine) if isinstance(feed, JobFeed) else _of_a_model(feed, machine),
        machine=machine,
        volume=record.volume,
        links=record.links,
        fio=[result for result in record.storage if not result.from_memory],
        loaders=loaders,
        thresholds=profile.watch if record.command == "watch" else profile.saturate,
        job_thresholds=profile.watch,
    )


def _of_a_model(feed: Feed, machine: Machine) -> Feed:
    """In the decode trial, its workers never rest."""
    decode = feed.trial("decode")
    if decode is None or (running := decode.evidence.job_cores) is None:
        return feed
    workers = max(1, feed.workers) * feed.rank_count / feed.node_count
    trials = (
        replace(one, evidence=without_idle_steal(one.evidence, machine, workers, running))
        if one.name in ("decode", "delivered")
        else one
        for one in feed.trials
    )
    return replace(feed, trials=tuple(trials))


def _of_a_job(job: JobFeed, machine: Machine) -> JobFeed:
    ranks = tuple(replace(rank, starved_fraction=None) for rank in job.ranks)
    job = replace(job, ranks=ranks, starved_is_lower_bound=False)
    seen = with_free_cores(job.evidence, machine)
    if job.was_sampled:
        each = loading_of(job.worst_rank, job.judged_s)
        workers, running = (each.workers or 0) * len(ranks), each.running * len(ranks)
        seen = without_idle_steal(seen, machine, workers, running)
    return replace(job, evidence=seen)
