"""Turns the plan into jobs for the worker, on one rank or on many."""

from iopath_bench.data.catalog import STREAMS, ReadPattern
from iopath_bench.data.messages import Files
from iopath_bench.pipeline.messages import (
    Conditions,
    OnEveryRank,
    Setup,
    TimeFeed,
    TimeReads,
    Training,
    TryFixes,
)
from iopath_bench.pipeline.record.feed import MORE_READERS, Feed, TrialName
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.saturate.plan import Plan
from iopath_bench.process.messages import Job
from iopath_bench.process.torchrun import torchrun

_MAX_PRELOADED_BYTES = 2**31

TimedJob = TimeReads | TimeFeed | TryFixes


class Trials:
    def __init__(
        self, plan: Plan, feed: Feed, files: Files, folder: str | None, origin_s: float
    ) -> None:
        self._plan, self._feed = plan, feed
        self._readers = max(1, plan.workers)
        share_bytes = plan.cacheable_bytes // 4 // plan.local_ranks
        self._conditions = Conditions(
            files=files,
            cache=feed.cache,
            folder=folder,
            preload_limit_bytes=min(share_bytes, _MAX_PRELOADED_BYTES),
            timing=plan.settings.timing,
            clock_origin_s=origin_s,
        )
        self._training = Training(
            model=feed.model,
            framework=feed.framework,
            loaders=list(plan.loaders),
            batch_size=feed.batch_size,
            seed=plan.settings.seed,
            consumer=feed.consumer,
            emulated_samples_per_s=plan.demand.samples_per_s if plan.demand else None,
        )

    def main(self) -> list[TimedJob]:
        plan, feed = self._plan, self._feed
        training = TimeFeed(
            conditions=self._conditions,
            training=self._training,
            setup=Setup(loader=feed.loader, workers=feed.workers, source=feed.cache),
            with_first_epoch=feed.cache == "warm"
            and plan.settings.cache == "auto"
            and not plan.loader.keeps_files_in_memory,
            costs_below_fraction=1 - plan.settings.warn_starved_fraction,
            thresholds=(plan.settings.warn_starved_fraction, plan.settings.fail_starved_fraction),
            cores=plan.cores_each,
        )
        return [self._reads("storage", plan.loader.read_pattern, 1), training]

    def more_readers(self) -> list[TimedJob]:
        pattern = self._plan.loader.read_pattern
        return [self._reads("storage-more-readers", pattern, MORE_READERS)]

    def other_reads(self, *, is_capped: bool) -> list[TimedJob]:
        """At one request size all caps look the same, and other loaders read in other ways."""
        patterns = {loader.read_pattern for loader in self._plan.loaders.values()}
        patterns.discard(self._plan.loader.read_pattern)
        jobs: list[TimedJob] = []
        if is_capped or "whole" in patterns:
            jobs.append(
                self._reads("storage-whole-files", "whole", MORE_READERS if is_capped else 1)
            )
        if is_capped:
            jobs.append(self._reads("storage-small-requests", "first-page", MORE_READERS))
        if self._conditions.folder:
            jobs += [self._reads("storage-stream", one, 1) for one in STREAMS if one in patterns]
        return [*jobs, *self.record_reads()]

    def record_reads(self) -> list[TimedJob]:
        """A loader that decodes nothing feels even a fast disk, so this is always worth timing."""
        others = (one for one in self._plan.loaders.values() if one is not self._plan.loader)
        is_wanted = self._conditions.folder and any(one.read_pattern == "records" for one in others)
        return [self._reads("storage-records", "records", 1)] if is_wanted else []

    def can_try(self, fix: Fix) -> bool:
        if fix.change is None:
            return False
        needs_folder = self._plan.loaders[fix.change.loader].is_packed and not fix.change.in_memory
        return self._conditions.folder is not None or not needs_folder

    def of_fixes(self, fixes: list[Fix]) -> list[TimedJob]:
        setups = {
            fix.id: Setup(
                loader=change.loader,
                workers=change.workers,
                source="memory" if change.in_memory else self._feed.cache,
            )
            for fix in fixes
            if (change := fix.change)
        }
        job = TryFixes(conditions=self._conditions, training=self._training, setups=setups)
        return [job] if setups else []

    def _reads(self, name: TrialName, pattern: ReadPattern, times: int) -> TimeReads:
        loader = next(
            (one for one in self._plan.loaders.values() if one.read_pattern == pattern), None
        )
        return TimeReads(
            conditions=self._conditions,
            name=name,
            pattern=pattern,
            readers=times * self._readers,
            sample_bytes=(loader and loader.sample_bytes)
            or max(1, round(self._feed.dataset.sample_bytes)),
            on_stand_ins=bool(loader and loader.is_packed),
        )


def launches(jobs: list[TimedJob], plan: Plan) -> list[tuple[list[str], Job]]:
    """Each worker to start, as its launcher and its job."""
    if plan.rank_count == 1 or not jobs:
        return [([], job) for job in jobs]
    launcher, place = torchrun(plan.cluster, plan.local_ranks)
    return [(launcher, OnEveryRank(jobs=jobs, meeting_place=place, gpus=plan.gpus))]
