"""Predicts the fixes for a user's job, and ranks them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from iopath_bench.core import units
from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.judge.feed import options
from iopath_bench.pipeline.judge.feed.bottleneck import cores_are_full
from iopath_bench.pipeline.judge.feed.pipeline import Pipeline
from iopath_bench.pipeline.judge.job.loading import Loading, loading_of
from iopath_bench.pipeline.judge.job.lost_time import seen_headroom_fraction
from iopath_bench.pipeline.judge.job.model import job_pipeline
from iopath_bench.pipeline.judge.job.reasons import Reason, lacks_shards, shards_for_each_rank
from iopath_bench.pipeline.record.fixes import Change, Fix, Limit
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.system.record.machine import Machine

_MARGIN_WITH_A_CEILING, _MARGIN_WITHOUT = 0.15, 0.3
# The fix that each reason's own advice amounts to.
_REMEDIES: dict[Reason, str] = {
    "storage": "faster-storage",
    "full-cores": "more-cores",
    "no-workers": "more-workers",
    "few-workers": "more-workers",
    "sleeping-workers": "more-workers",
    "few-shards": "more-shards",
}


def job_fixes(feed: JobFeed, reason: Reason, machine: Machine) -> tuple[Fix, ...]:
    overall, starved = feed.delivered_samples_per_s, feed.starved_fraction
    training = feed.worst_rank.training if feed.judged_s and feed.ranks else None
    if not (overall and starved and starved < 1 and training and training.judged_s):
        return ()
    delivered, ceiling = overall, feed.ceiling_samples_per_s
    if ceiling is None:
        delivered = overall * training.running_s / training.judged_s
        ceiling = delivered / (1 - seen_headroom_fraction(feed, lacks_cores=reason == "full-cores"))
    job = _Job(
        feed=feed,
        machine=machine,
        loader=training.loader,
        loading=loading_of(feed, feed.worst_rank),
        delivered=delivered,
        ceiling=ceiling,
        pause_s=1 / overall - 1 / delivered,
    )
    fixes = [job.persistent_workers(reason)] if job.loading.restart_fraction else []
    fixes = [fix for fix in fixes if fix.helps]
    # What else would help cannot be told from one starved rank, or from an unknown limit.
    is_even = min(rank.starved_fraction or 0 for rank in feed.ranks) >= starved / 2
    if reason in _REMEDIES and feed.bottleneck != "unknown" and is_even:
        fixes += [*job.more_workers(), *job.more_cores(), *job.faster_storage()]
    # The evidence for the cause is direct, and outweighs a model that sees no gain in its remedy.
    remedies = {_REMEDIES.get(reason), feed.bottleneck == "storage-latency" and "more-workers"}
    return options.best_first([fix for fix in fixes if fix.helps or fix.id not in remedies])


@dataclass(frozen=True, kw_only=True)
class _Job:
    feed: JobFeed
    machine: Machine
    loader: JobLoader
    loading: Loading
    delivered: float
    ceiling: float
    """Both while it trains."""
    pause_s: float
    """For each sample: the saving and evaluating, which no fix of the input shortens."""

    def persistent_workers(self, reason: Reason) -> Fix:
        rate = self.delivered / (1 - self.loading.restart_fraction)
        outcome: tuple[float, Limit] = rate, "consumer" if reason == "restarts" else "workers"
        fix = self._fix(
            outcome, "persistent-workers", "keep the workers", "persistent_workers=True"
        )
        return self._with_change(fix, self.loader.workers or 0, keeps_workers=True)

    def more_workers(self) -> Iterator[Fix]:
        """An iterable dataset keeps no more workers busy than it has shards."""
        ranks, current = len(self.feed.ranks), self._pipeline
        overlapped = replace(current, overlaps_the_step=True)
        changed = options.with_more_workers(
            overlapped,
            above=current.workers // ranks if current.overlaps_the_step else 0,
            cores_each=self.machine.usable_cores / ranks,
            ranks=ranks,
        )
        if self.loading.idle_workers:
            count = self.loader.workers or 1
        elif changed:
            count = changed.workers // ranks
        else:
            return
        needs_shards = lacks_shards(self.feed, self.loading)
        count = count if needs_shards else min(count, shards_for_each_rank(self.feed) or count)
        outcome = self._outcome(replace(overlapped, workers=count * ranks))
        if needs_shards:
            title = f"{units.count(count * ranks, 'shard')} or more"
            how = (
                "one for each worker"
                if self.loading.idle_workers
                else f"with {self._setting(count)}"
            )
            yield self._fix(outcome, "more-shards", title, how)
        else:
            fix = self._fix(outcome, "more-workers", units.count(count, "worker"), self._how(count))
            yield self._with_change(fix, count)

    def more_cores(self) -> Iterator[Fix]:
        if self.feed.bottleneck == "cpu":
            overlapped = replace(self._pipeline, overlaps_the_step=True)
            changed = options.with_enough_cores(overlapped, above=self.machine.usable_cores)
            how = f"with {self._how(math.ceil(changed.workers / len(self.feed.ranks)))}"
            title = units.count(changed.cores, "core")
            yield self._fix(self._outcome(changed), "more-cores", title, how)
        elif not cores_are_full(self.feed.evidence, self.machine):  # they would stay idle too
            yield self._fix((self.delivered, self._pipeline.limit), "more-cores", "more cores", "")

    def faster_storage(self) -> Iterator[Fix]:
        if not self._sleeps:
            outcome = self._outcome(options.with_faster_storage(self._pipeline))
            how = "a local disk, or the data in memory"
            yield self._fix(outcome, "faster-storage", "faster storage", how)

    @property
    def _pipeline(self) -> Pipeline:
        return job_pipeline(
            self.feed, self.loading, self.machine, rate=self.delivered, ceiling=self.ceiling
        )

    @property
    def _sleeps(self) -> bool:
        """On something that is no file, though the model takes it for a read."""
        return self.loading.sleeping > self.loading.blocked + self.loading.running / 4

    def _setting(self, workers: int) -> str:
        return f"{self.loader.workers_setting}={workers}"

    def _how(self, workers: int) -> str:
        if not self.loader.is_iterable or workers <= (shards_for_each_rank(self.feed) or 0):
            return self._setting(workers)
        return f"{self._setting(workers)}, and a shard for each"

    def _outcome(self, changed: Pipeline) -> tuple[float, Limit]:
        """Only where the same thing limits does the model's error stay the same."""
        current = self._pipeline
        correction = self.delivered / current.rate() if changed.limit == current.limit else 1
        is_sleep = changed.limit == "storage" and self._sleeps
        return correction * changed.rate(), "workers" if is_sleep else changed.limit

    def _fix(self, outcome: tuple[float, Limit], fix_id: str, title: str, how: str) -> Fix:
        rate = min(outcome[0], self.ceiling)
        margin = _MARGIN_WITH_A_CEILING if self.feed.ceiling_samples_per_s else _MARGIN_WITHOUT
        margin = options.widened(margin, self.feed.trial("delivered"))
        low = max(rate * (1 - margin), min(self.delivered, rate))
        high = min(rate * (1 + margin), self.ceiling)
        return Fix(
            id=fix_id,
            title=title,
            how=how,
            predicted_samples_per_s=self._overall(rate),
            predicted_range=Interval(self._overall(low), self._overall(high)),
            helps=self.ceiling > self.delivered
            and options.helps(rate, self.delivered, self.ceiling),
            limited_next_by=outcome[1],
        )

    def _overall(self, rate: float) -> float:
        return rate / (1 + rate * self.pause_s)

    def _with_change(self, fix: Fix, workers: int, *, keeps_workers: bool = False) -> Fix:
        is_dataloader = self.loader.is_pinned is not None  # no other kind can be changed
        change = Change(loader=self.loader.name, workers=workers, keeps_workers=keeps_workers)
        return msgspec.structs.replace(fix, change=change) if is_dataloader else fix
