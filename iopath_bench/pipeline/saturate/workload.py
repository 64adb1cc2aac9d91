"""`saturate --workload`: the user's own loader and step, timed against their true ceiling."""

import os
from collections.abc import Collection

from msgspec.structs import replace

from iopath_bench.core.errors import InputError, IopathError
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.judge.feed.verification import measured_fixes, missed_predictions
from iopath_bench.pipeline.judge.feed.workload import qualified
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.messages import TimeWorkload, TrialDone, WorkloadReady
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.saturate.plan import find_demand
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.pipeline.watch.diagnosis import Diagnosis
from iopath_bench.process.messages import Message
from iopath_bench.process.worker import run_worker
from iopath_bench.system.run import Listener, Run, not_measured, recording
from iopath_bench.system.sampling.sampler import Sampler
from iopath_bench.system.turns import taking_turn

_THE_WORKLOADS_OWN = ("data", "scratch", "loader", "batch_size", "cache", "device")


def saturate_workload(
    profile: Profile, flags: Collection[str], listener: Listener | None
) -> Record:
    settings = profile.saturate
    path, function = _locate(settings.workload or "")
    _refuse_unused(flags, settings)
    demand = None
    if settings.emulate is not None:
        demand = find_demand(settings.emulate, settings.model, find_model(settings.model))
    thresholds = ("warn_starved_fraction", "fail_starved_fraction")
    watch = replace(profile.watch, **{name: getattr(settings, name) for name in thresholds})
    with (
        recording("saturate", settings, listener) as run,
        taking_turn(run, all_cores=True, gpus=demand is None),
    ):
        feed = JobFeed(
            name=f"{os.path.basename(path)}:{function}",
            consumer="emulated" if demand else "cpu",
            demand_source=demand.source if demand else None,
        )
        job = TimeWorkload(
            path=path,
            function=function,
            emulated_samples_per_s=demand.samples_per_s if demand else None,
            workers=settings.workers if "workers" in flags else None,  # a profile's are for models
            thresholds=(settings.warn_starved_fraction, settings.fail_starved_fraction),
            timing=settings.timing,
            clock_origin_s=run.clock_origin_s,
        )
        _Experiment(run, replace(profile, watch=watch), feed).carry_out(job)
    return run.record


def _locate(workload: str) -> tuple[str, str]:
    path, _, function = workload.rpartition(":")
    if not path or not function.isidentifier():
        raise InputError(f'--workload "{workload}" is not FILE.py:FUNCTION.', "try train.py:build.")
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(path):
        raise InputError(f"there is no file {path}.")
    return path, function


def _refuse_unused(flags: Collection[str], settings: SaturateSettings) -> None:
    if (settings.gpus or 1) > 1:
        raise InputError(
            "--workload runs on one rank.", "for several, use `iopath watch -- torchrun …`."
        )
    unused = [*_THE_WORKLOADS_OWN, *["model"] * (settings.emulate is None)]
    if name := next((name for name in unused if name in flags), None):
        raise InputError(
            f"--{name.replace('_', '-')} does not apply to a --workload, which has its own.",
            "leave it out, and set it in the workload's function.",
        )


class _Experiment:
    def __init__(self, run: Run, profile: Profile, feed: JobFeed) -> None:
        self._run, self._profile = run, profile
        self._diagnosis = Diagnosis(run, feed, profile)

    def carry_out(self, job: TimeWorkload) -> None:
        self._measure(job)
        diagnosis, record = self._diagnosis, self._run.record
        diagnosis.probe_storage()
        diagnosis.feed, record.findings = qualified(record, diagnosis.feed, self._profile.saturate)
        record.feed = diagnosis.feed
        self._run.checkpoint()  # so the predictions are on record before any is tried
        if self._profile.saturate.verify:
            self._verify(job)

    def _measure(self, job: TimeWorkload) -> None:
        run, probes, sampler = self._run, ProbeServer(), Sampler(self._run.now, "job")
        assert run.record.machine is not None
        sampler.follow_process(os.getpid())  # from this process down, as the worker has no id yet
        settings = self._profile.watch
        observer = Observer(sampler, probes, run.record.machine, settings, run.clock_origin_s)
        try:
            with observer, sampler:
                self._time(replace(job, inbox=probes.address))
        finally:
            if self._diagnosis.feed.trial("delivered"):
                self._diagnosis.take(sampler, observer)

    def _verify(self, job: TimeWorkload) -> None:
        diagnosis, machine = self._diagnosis, self._run.record.machine
        assert machine is not None
        changes = {fix.id: fix.change for fix in diagnosis.feed.fixes if fix.helps and fix.change}
        if not changes and any(one.id == "feed.cause" for one in self._run.record.findings):
            reason = "iopath can change only a DataLoader's workers, and that would not help."
            self._run.add([not_measured("feed.not-verified", "--verify", reason)])
        for fix, change in list(changes.items())[: self._profile.saturate.verified_fixes]:
            try:
                self._time(
                    replace(
                        job, fix=fix, workers=change.workers, keeps_workers=change.keeps_workers
                    )
                )
            except IopathError as error:  # a fix that cannot run must not cost the verdict
                self._run.add([not_measured("feed.not-verified", fix, error.message, error.hint)])
            fixes = measured_fixes(diagnosis.feed, machine)
            self._run.record.feed = diagnosis.feed = replace(diagnosis.feed, fixes=fixes)
            self._run.checkpoint()
        self._run.add(missed_predictions(diagnosis.feed, machine))

    def _time(self, job: TimeWorkload) -> None:
        try:
            run_worker(
                job,
                stall_timeout_s=self._profile.saturate.stall_timeout_s,
                on_progress=self._run.progress,
                on_result=self._take,
            )
        except IopathError as error:  # that flag is refused here, so it is no advice
            error.hint = error.hint and error.hint.replace("--batch-size", "the batch size")
            raise

    def _take(self, event: Message) -> None:
        feed = self._diagnosis.feed
        match event:
            case WorkloadReady(consumer):
                self._diagnosis.feed = replace(feed, consumer=consumer)
            case TrialDone(trial):
                self._diagnosis.feed = replace(feed, trials=(*feed.trials, trial))
                self._run.record.feed = self._diagnosis.feed
                self._run.checkpoint()
