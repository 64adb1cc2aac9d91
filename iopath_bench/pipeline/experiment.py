"""The one experiment: measure a target, probe storage where it may limit, judge, and verify."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding, not_measured
from iopath_bench.core.profile_schema import Profile
from iopath_bench.data.catalog import Loader
from iopath_bench.models.catalog import Demand
from iopath_bench.pcie.data_path import PathLinks, path_links
from iopath_bench.pipeline.judge.diagnosis import (
    Diagnosis,
    diagnose,
    fixes_to_retry,
    storage_is_capped,
)
from iopath_bench.pipeline.messages import GpuFound, RankJob, TimeReads, TrialDone
from iopath_bench.pipeline.ranks import Placement
from iopath_bench.pipeline.record.feed import MORE_READERS, Feed, Trial
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.worker import run_worker
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.run import Run
from iopath_bench.system.sampling.sampler import Sampler
from iopath_bench.system.turns import taking_turn
from iopath_bench.system.volume import read_volume


class Target(Protocol):
    """What is measured. It works through its `Experiment`, and judges nothing."""

    def measure(self) -> None:
        """Puts a feed on the record, and times or observes the training."""

    def storage_trial(self) -> TimeReads | None:
        """Its own reads, with nothing done to the bytes. `None` if they are not to be timed."""

    def other_reads(self, *, may_limit: bool, is_capped: bool) -> list[TimeReads]:
        """Those that its fixes would make."""
        return []

    def testable(self, fixes: list[Fix]) -> list[Fix]:
        """Those of the helpful fixes that it can try. It notes why the others cannot be."""
        return []

    def fix_trials(self, fixes: list[Fix]) -> list[RankJob]:
        return []


class Experiment:
    def __init__(self, run: Run, profile: Profile) -> None:
        self.run, self.profile, self.placement = run, profile, Placement()
        self.cleanup = ExitStack()
        """Closed when the experiment ends."""
        self.stall_timeout_s = profile.saturate.stall_timeout_s
        self._loaders: Mapping[str, Loader] = {}
        self._demands: Mapping[str, Demand] = {}
        self._mapped_sample_bytes: int | None = None
        self._links: PathLinks | None = None
        self._judged: list[Finding] = []

    def carry_out(self, target: Target) -> None:
        with self.cleanup:
            target.measure()
            if not self.placement.spans_nodes:
                self._probe_storage(target)
            self.judge()  # so the predictions are on record before any is tried
            if self.profile.saturate.verify:
                self._verify(target)
                self.judge()

    def _probe_storage(self, target: Target) -> None:
        """The verdict is in by now, and a probe that fails must not cost it."""
        if (reads := target.storage_trial()) is None:
            return
        if not self.feed.trial("storage") and not self._probe([reads]):
            return
        may_limit, is_capped = self.diagnosis().needs_storage_probe, False
        if may_limit and self._probe([more_readers(reads)]):
            is_capped = storage_is_capped(self.run.record)
        others = target.other_reads(may_limit=may_limit, is_capped=is_capped)
        self._probe([small_requests(reads), *others] if is_capped else others)

    def _probe(self, jobs: list[TimeReads]) -> bool:
        has_worked = True
        for group in [jobs] if self.placement.rank_count > 1 else [[job] for job in jobs]:
            try:
                self.time(group)
            except IopathError as error:
                has_worked = False
                self.note("feed.not-measured", "storage probe", error)
        return has_worked

    def _verify(self, target: Target) -> None:
        """A fix that cannot run is named, and the next best takes its place."""
        settings = self.profile.saturate
        candidates = target.testable([fix for fix in self.feed.fixes if fix.helps and fix.change])

        def untried() -> list[Fix]:
            tried = {trial.fix for trial in self.feed.trials}
            return [fix for fix in candidates[: settings.verified_fixes] if fix.id not in tried]

        while fixes := untried():
            try:
                self.time(target.fix_trials(fixes))
            except IopathError as error:
                for failed in untried()[:1]:  # they are tried in order
                    candidates.remove(failed)
                    self.note("feed.not-verified", failed.id, error)
        with suppress(IopathError):  # each of these has a figure already
            for _ in range(settings.verify_repeats):
                if fixes := fixes_to_retry(self.run.record):
                    self.time(target.fix_trials(fixes))

    @property
    def machine(self) -> Machine:
        assert self.run.record.machine is not None
        return self.run.record.machine

    @property
    def feed(self) -> Feed | JobFeed:
        assert self.run.record.feed is not None
        return self.run.record.feed

    def update(self, **changes: object) -> None:
        self.run.record.feed = replace(self.feed, **changes)

    @cached_property
    def sampler(self) -> Sampler:
        """It starts with iopath's first worker, and so costs a watched job nothing."""
        return self.cleanup.enter_context(Sampler(self.run.now))

    def claim(self, placement: Placement, *, gpus: bool, folder: str | None = None) -> None:
        """Waits until no other run loads the same hardware, and then watches its PCIe links."""
        self.placement = placement
        self.cleanup.enter_context(taking_turn(self.run, all_cores=True, gpus=gpus, folder=folder))
        self._links = self.cleanup.enter_context(path_links(self.run, self.profile.links))

    def use_catalog(
        self, loader: Loader, loaders: Mapping[str, Loader], demands: Mapping[str, Demand]
    ) -> None:
        """For a catalog model: its loader, those that could replace it, and what GPUs take."""
        self._loaders, self._demands = loaders, demands
        if loader.read_pattern == "records":  # the kernel does not count reads through a map
            self._mapped_sample_bytes = loader.sample_bytes

    def follow_disk(self, folder: str) -> None:
        self.run.record.volume = volume = read_volume(folder)
        if volume:
            self.sampler.follow_drives(volume)
        if self._links:
            self._links.add_drives()

    def ask(self, job: Job) -> list[Message]:
        """For work that is not timed. Even a listing needs a worker, as a mount may hang."""
        return run_worker(job, stall_timeout_s=self.stall_timeout_s, on_progress=self.run.progress)

    def time(
        self, jobs: Sequence[RankJob], on_message: Callable[[Message], None] = lambda _: None
    ) -> None:
        """On every rank. The record is saved after each trial."""

        def take(message: Message) -> None:
            match message:
                case TrialDone(trial):
                    self._add_trial(trial)
                case GpuFound(address):
                    self._follow_gpu(address)
            on_message(message)

        for launcher, job in self.placement.launches(jobs):
            run_worker(
                job,
                stall_timeout_s=self.stall_timeout_s,
                on_progress=self.run.progress,
                on_result=take,
                on_start=self.sampler.follow_process,
                launcher=launcher,
            )

    def _follow_gpu(self, address: str | None) -> None:
        self.update(consumer="gpu", gpu_address=address)
        if self._links and address:
            self.update(gpu_local_cpus=tuple(self._links.local_cpus(address)))
            self.sampler.follow_gpu(address)

    def _add_trial(self, trial: Trial) -> None:
        feed = self.feed
        # An idle GPU slows its link, so that is read as the trial that loads it most comes in.
        loads_the_link = trial.name in ("copy", "delivered") and not feed.trial("copy")
        if self._links and feed.gpu_address and loads_the_link:
            self._links.add_busy_gpu(feed.gpu_address)
        if not feed.starved_is_estimate:  # a watched job keeps its own
            self.run.record.timeline = self.sampler.timeline()
        evidence = self.sampler.evidence(trial, self.machine, self._mapped_sample_bytes)
        self.update(trials=(*feed.trials, replace(trial, evidence=evidence)))
        concluded = self.diagnosis().feed
        # Predictions wait for all the evidence.
        self.run.record.feed = concluded if self._judged else replace(concluded, fixes=())
        self.run.checkpoint()

    def diagnosis(self) -> Diagnosis:
        return diagnose(self.run.record, self.profile, loaders=self._loaders, demands=self._demands)

    def judge(self, *, save: bool = True) -> None:
        record, diagnosis = self.run.record, self.diagnosis()
        others = [finding for finding in record.findings if finding not in self._judged]
        self._judged = diagnosis.findings
        record.feed, record.findings = diagnosis.feed, [*self._judged, *others]
        if save:
            self.run.checkpoint()

    def note(self, finding_id: str, subject: str, error: IopathError) -> None:
        """Of a part that could not be measured, and that the verdict can do without."""
        finding = not_measured(finding_id, subject, error.message, error.hint)
        if finding not in self.run.record.findings:
            self.run.add([finding])


def more_readers(reads: TimeReads) -> TimeReads:
    return replace(reads, name="storage-more-readers", readers=MORE_READERS * reads.readers)


def small_requests(reads: TimeReads) -> TimeReads:
    """At one size of request, a cap on bytes and a cap on requests look the same."""
    return replace(
        more_readers(reads), name="storage-small-requests", pattern="first-page", on_stand_ins=False
    )
