"""`saturate --model`: a model of the catalog, fed by a reference loader."""

import dataclasses
import os
from collections.abc import Iterable

import msgspec
from msgspec.structs import asdict, replace

from iopath_bench.core import redaction
from iopath_bench.core.errors import IopathError, MeasurementError
from iopath_bench.data.catalog import STREAMS, ReadPattern, loaders_reading
from iopath_bench.data.record import is_local
from iopath_bench.pipeline.dataset import find_files, require_coverage, scratch_beside
from iopath_bench.pipeline.experiment import Experiment, Target, more_readers, small_requests
from iopath_bench.pipeline.messages import (
    CostsTimed,
    Data,
    FilesRead,
    GpuDecodingTimed,
    LoaderFailed,
    ModelBuilt,
    RankJob,
    Setup,
    TimeModel,
    TimeReads,
)
from iopath_bench.pipeline.plan import make_plan
from iopath_bench.pipeline.record.feed import MORE_READERS, Feed, TrialName
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.process.failures import error_from
from iopath_bench.process.messages import Message

_MAX_PRELOADED_BYTES = 2**31
_UNREADABLE_EXAMPLES = 3
_NO_SCRATCH = MeasurementError(
    "there is no place for its shards on the data's file system.",
    "give --scratch a folder there, outside the dataset.",
)


class ModelTarget(Target):
    _training: TimeModel

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._plan = make_plan(experiment.profile.saturate, experiment.machine)
        self._unreadable: set[str] = set()

    def measure(self) -> None:
        experiment = self._experiment
        self._training = self._prepare()
        reads = self.storage_trial()
        jobs: list[RankJob] = [reads, self._training]
        if experiment.placement.spans_nodes:  # no node may choose its probes by what it saw
            jobs += [more_readers(reads), small_requests(reads), *self._reads_of_other_loaders()]
        try:
            experiment.time(jobs, self._take)
        except IopathError as error:
            if self._feed.starved_fraction is None:
                raise
            experiment.note("feed.not-measured", "other loaders", error)
        require_coverage(self._feed.dataset)

    def _prepare(self) -> TimeModel:
        experiment, plan = self._experiment, self._plan
        experiment.run.record.settings = redaction.settings(msgspec.to_builtins(plan.settings))
        data = plan.settings.data
        folder = data if data and is_local(data) else plan.scratch
        experiment.claim(plan.placement, gpus=plan.consumer == "gpu", folder=folder)
        listed = find_files(plan, experiment)
        loaders = loaders_reading(listed.read_pattern, plan.loaders, plan.settings.loader)
        self._plan = plan = dataclasses.replace(plan, loaders=loaders)
        experiment.use_catalog(plan.loader, loaders, plan.model.demand)
        experiment.run.record.feed = feed = plan.blank_feed(listed.dataset)
        require_coverage(feed.dataset)
        if is_local(feed.dataset.path):
            experiment.follow_disk(feed.dataset.path)
        share_bytes = plan.cacheable_bytes // 4 // plan.placement.local_ranks
        return TimeModel(
            settings=plan.settings,
            clock_origin_s=experiment.run.clock_origin_s,
            data=Data(
                files=listed.files,
                cache=feed.cache,
                scratch=scratch_beside(feed.dataset.path, plan, experiment),
                max_preloaded_bytes=min(share_bytes, _MAX_PRELOADED_BYTES),
            ),
            loaders=loaders,
            setup=Setup(loader=feed.loader, workers=feed.workers, source=feed.cache),
            batch_size=feed.batch_size,
            consumer=feed.consumer,
            emulated_samples_per_s=plan.demand.samples_per_s if plan.demand else None,
            cores=plan.cores_each,
            with_first_epoch=(feed.cache, plan.settings.cache) == ("warm", "auto")
            and not plan.loader.keeps_files_in_memory,
        )

    def storage_trial(self) -> TimeReads:
        return self._reads("storage", self._plan.loader.read_pattern)

    def other_reads(self, *, may_limit: bool, is_capped: bool) -> list[TimeReads]:
        return self._reads_of_other_loaders(may_limit, is_capped) if self._feed.is_starved else []

    def _reads_of_other_loaders(
        self, may_limit: bool = True, is_capped: bool = True
    ) -> list[TimeReads]:
        plan, jobs = self._plan, []
        patterns = {one.read_pattern for one in plan.loaders.values()} - {plan.loader.read_pattern}
        if is_capped or (may_limit and "whole" in patterns):
            jobs.append(
                self._reads("storage-whole-files", "whole", MORE_READERS if is_capped else 1)
            )
        if self._training.data.scratch:
            streams = [one for one in STREAMS if may_limit and one in patterns]
            jobs += [self._reads("storage-stream", pattern) for pattern in streams]
            if "records" in patterns:  # a loader that decodes nothing feels even a fast disk
                jobs.append(self._reads("storage-records", "records"))
        return jobs

    def _reads(self, name: TrialName, pattern: ReadPattern, times: int = 1) -> TimeReads:
        loaders = (self._plan.loader, *self._plan.loaders.values())
        loader = next((one for one in loaders if one.read_pattern == pattern), None)
        sample_bytes = (loader and loader.sample_bytes) or self._feed.dataset.sample_bytes
        return TimeReads(
            settings=self._training.settings,
            clock_origin_s=self._training.clock_origin_s,
            data=self._training.data,
            name=name,
            pattern=pattern,
            readers=times * max(1, self._plan.workers),
            sample_bytes=max(1, round(sample_bytes)),
            on_stand_ins=bool(loader and loader.is_packed),
        )

    def testable(self, fixes: list[Fix]) -> list[Fix]:
        untestable = [] if self._training.data.scratch else list(filter(self._packs_shards, fixes))
        for fix in untestable:
            self._experiment.note("feed.not-verified", fix.id, _NO_SCRATCH)
        return [fix for fix in fixes if fix not in untestable]

    def _packs_shards(self, fix: Fix) -> bool:
        assert fix.change is not None
        return self._plan.loaders[fix.change.loader].is_packed and not fix.change.in_memory

    def fix_trials(self, fixes: list[Fix]) -> list[RankJob]:
        return [replace(self._training, fixes=tuple(fixes))]

    @property
    def _feed(self) -> Feed:
        assert isinstance(self._experiment.feed, Feed)
        return self._experiment.feed

    def _take(self, message: Message) -> None:
        match message:
            case ModelBuilt():
                self._experiment.update(**asdict(message))
            case CostsTimed(sample_cpu_s):
                self._experiment.update(sample_cpu_s=sample_cpu_s)
            case GpuDecodingTimed(decoding):
                self._experiment.update(gpu_decoding=decoding)
            case LoaderFailed(loader, failure):
                is_gpus = self._plan.loaders[loader].decodes_on_gpu
                finding_id = "feed.gpu-decoding" if is_gpus else "feed.not-measured"
                self._experiment.note(finding_id, f"--loader {loader}", error_from(failure))
            case FilesRead():
                self._add_bad_files(message)

    def _add_bad_files(self, read: FilesRead) -> None:
        before, tail = self._feed.dataset, read.slow_tail

        def relative(paths: Iterable[str]) -> tuple[str, ...]:
            return tuple(os.path.relpath(path, before.path) for path in paths)

        self._unreadable.update(read.unreadable)
        dataset = replace(
            before,
            unreadable_count=len(self._unreadable),
            unreadable_fraction=max(before.unreadable_fraction or 0, read.unreadable_fraction),
            unreadable_examples=relative(sorted(self._unreadable)[:_UNREADABLE_EXAMPLES])
            or before.unreadable_examples,
        )
        tail = tail and replace(tail, examples=relative(tail.examples))
        self._experiment.update(dataset=dataset, slow_tail=tail)
