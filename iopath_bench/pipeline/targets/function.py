"""`saturate --workload`: the user's own loader and step, timed against their true ceiling."""

import os
from collections.abc import Collection

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, IopathError
from iopath_bench.data.record import Cache
from iopath_bench.pipeline.experiment import Experiment, Target
from iopath_bench.pipeline.judge.diagnosis import reads_in_flight
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.messages import CacheSet, FilesSeen, RankJob, TimeFunction, TimeReads
from iopath_bench.pipeline.plan import find_demand
from iopath_bench.pipeline.ranks import place_ranks
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.targets import user_job
from iopath_bench.process.messages import Message
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.sampling.totals import totals_of

_SET_IN_THE_FUNCTION = ("data", "scratch", "loader", "batch_size", "device")
_UNCACHED_FRACTION = 0.1


class FunctionTarget(Target):
    _observer: Observer

    def __init__(self, experiment: Experiment, flags: Collection[str]) -> None:
        settings, machine = experiment.profile.saturate, experiment.machine
        path, function = _locate(settings.workload or "")
        _refuse(flags, [*_SET_IN_THE_FUNCTION, *["model"] * (settings.emulate is None)])
        self._experiment, self._demand = experiment, find_demand(settings)
        on_gpus = self._demand is None and has_gpu(machine)
        self._placement = place_ranks(settings, machine, on_gpus=on_gpus)
        self._seen: FilesSeen | None = None
        self._cache: Cache | None = None
        self._job = TimeFunction(
            settings=settings,
            clock_origin_s=experiment.run.clock_origin_s,
            path=path,
            function=function,
            emulated_samples_per_s=self._demand.samples_per_s if self._demand else None,
            workers=settings.workers if "workers" in flags else None,  # a profile's are for models
            cacheable_bytes=self._placement.cacheable_bytes(machine),
        )

    def measure(self) -> None:
        experiment, run = self._experiment, self._experiment.run
        experiment.claim(self._placement, gpus=self._demand is None)
        run.record.feed = JobFeed(
            name=f"{os.path.basename(self._job.path)}:{self._job.function}",
            consumer="emulated" if self._demand else "cpu",
            demand_source=self._demand.source if self._demand else None,
            node_count=experiment.placement.cluster.node_count,
        )
        probes, watch = ProbeServer(), experiment.profile.watch
        self._observer = Observer(
            experiment.sampler, probes, experiment.machine, watch, run.clock_origin_s
        )
        try:
            with self._observer:
                experiment.time([replace(self._job, probe_address=probes.address)], self._take)
        except IopathError as error:  # that flag is refused here, so it is no advice
            error.hint = error.hint and error.hint.replace("--batch-size", "the batch size")
            raise
        finally:
            if delivered := experiment.feed.trial("delivered"):
                user_job.add_observations(experiment, self._observer)
                self._add_reads(delivered)

    def _take(self, message: Message) -> None:
        match message:
            case CacheSet(cache):
                self._cache = cache
                self._experiment.update(cache=cache)
            case FilesSeen():
                self._seen = message
                self._experiment.update(may_read_unseen=message.may_read_unseen)
                self._experiment.follow_disk(message.folder)

    def _add_reads(self, delivered: Trial) -> None:
        experiment, record = self._experiment, self._experiment.run.record
        if self._seen is None:
            record.volume = self._observer.volume()
        elif record.timeline:
            requested = totals_of(record.timeline.host, delivered).per_second("job_requested_bytes")
            local_rate = delivered.samples_per_s / experiment.feed.node_count
            # Both are too high: one counts the workers' pipes, and the other whole files.
            sample_bytes = min((requested or 0) / local_rate, self._seen.max_sample_bytes)
            is_counted = sample_bytes and not self._seen.has_mapped_files
            experiment.update(stored_sample_bytes=round(sample_bytes) if is_counted else None)
        uncached = delivered.evidence.storage_read_fraction or 0
        if self._cache != "cold" and uncached >= _UNCACHED_FRACTION:
            error = IopathError(
                f"{units.percent(uncached)} of the bytes came from storage, as in a first epoch. "
                "The loader's files were not all in the page cache.",
                "if they fit in memory, read them once (train for an epoch), and run this again.",
            )
            experiment.note("feed.not-measured", "cached reads", error)

    def storage_trial(self) -> TimeReads | None:
        experiment, feed = self._experiment, user_job.job_feed(self._experiment)
        files = self._seen.files if self._seen else None
        may_limit = experiment.diagnosis().needs_storage_probe
        if files is None and may_limit and experiment.profile.watch.probe_storage:
            files = user_job.files_waited_for(experiment, self._observer)
        if files is None:
            return None
        workers = [training.loader.workers or 0 for training in feed.trainings]
        waiting = round(reads_in_flight(feed) / len(feed.ranks)) if may_limit else 0
        return user_job.reads_of(experiment, files, max([*workers, waiting]), self._cache)

    def testable(self, fixes: list[Fix]) -> list[Fix]:
        findings = self._experiment.run.record.findings
        if not fixes and any(finding.id == "feed.cause" for finding in findings):
            reason = "iopath can change only a DataLoader's workers, and that would not help."
            self._experiment.note("feed.not-verified", "--verify", IopathError(reason))
        return fixes

    def fix_trials(self, fixes: list[Fix]) -> list[RankJob]:
        settings = replace(self._job.settings, cache=self._cache or "warm")
        return [replace(self._job, settings=settings, fix=fix) for fix in fixes]


def _locate(workload: str) -> tuple[str, str]:
    path, _, function = workload.rpartition(":")
    if not path or not function.isidentifier():
        raise InputError(f'--workload "{workload}" is not FILE.py:FUNCTION.', "try train.py:build.")
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise InputError(f"there is no file {path}.")
    return path, function


def _refuse(flags: Collection[str], unused: list[str]) -> None:
    if name := next((name for name in unused if name in flags), None):
        raise InputError(
            f"--{name.replace('_', '-')} does not apply to a --workload, which has its own.",
            "leave it out, and set it in the workload's function.",
        )
