"""Runs the trials in order, and keeps the record judged as their results arrive."""

import dataclasses
from contextlib import ExitStack, suppress

import msgspec
from msgspec.structs import replace

from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding
from iopath_bench.data.catalog import loaders_reading
from iopath_bench.pcie.data_path import PathLinks
from iopath_bench.pipeline.judge.feed.bottleneck import storage_is_capped, storage_may_limit
from iopath_bench.pipeline.judge.feed.calibration import Calibration
from iopath_bench.pipeline.judge.feed.findings import feed_findings
from iopath_bench.pipeline.judge.feed.fixes import needs, ranked_fixes
from iopath_bench.pipeline.judge.feed.host import host_findings
from iopath_bench.pipeline.judge.feed.parts import part_findings
from iopath_bench.pipeline.judge.feed.rates import with_conclusions
from iopath_bench.pipeline.judge.feed.verification import (
    disturbed_fixes,
    measured_fixes,
    missed_predictions,
)
from iopath_bench.pipeline.messages import (
    ConsumerReady,
    FilesRead,
    GpuDecodingFailed,
    GpuDecodingTimed,
    LoaderFailed,
    SampleCosts,
    TrialDone,
)
from iopath_bench.pipeline.record.feed import Feed, Trial
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.saturate.dataset import BadFiles, find_files, require_coverage
from iopath_bench.pipeline.saturate.disk import examine_disk
from iopath_bench.pipeline.saturate.plan import Plan
from iopath_bench.pipeline.saturate.trials import TimedJob, Trials, launches
from iopath_bench.pipeline.saturate.verify import try_best_fixes
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.worker import run_worker
from iopath_bench.system.run import Run, not_measured
from iopath_bench.system.sampling.sampler import Sampler
from iopath_bench.system.sampling.totals import evidence_for


class Experiment:
    def __init__(self, run: Run, plan: Plan, links: PathLinks) -> None:
        self._run = run
        self._plan = plan
        self._links = links
        self._sampler = Sampler(run.now)
        self._bad_files = BadFiles()
        self._judged: list[Finding] = []
        run.record.settings = msgspec.to_builtins(plan.settings)

    def carry_out(self) -> None:
        record, plan = self._run.record, self._plan
        with self._sampler, ExitStack() as stack:
            listed = find_files(plan, self._prepare)
            loaders = loaders_reading(listed.read_pattern, plan.loaders, plan.settings.loader)
            plan = self._plan = dataclasses.replace(plan, loaders=loaders)
            record.feed = plan.blank_feed(listed.dataset)
            require_coverage(listed.dataset)
            folder = examine_disk(self._run, plan, listed.dataset.path, stack)
            if record.volume:
                self._sampler.follow_drives(record.volume)
            self._links.add_drives()
            trials = Trials(plan, self._feed, listed.files, folder, self._run.clock_origin_s)
            self._measure(trials)
            self._predict()
            self._judge()  # so the predictions are on record before any is tried
            if plan.settings.verify:
                self._verify(trials)
                self._judge()

    @property
    def _feed(self) -> Feed:
        assert isinstance(self._run.record.feed, Feed)
        return self._run.record.feed

    def _update(self, **changes: object) -> None:
        self._run.record.feed = replace(self._feed, **changes)

    def _measure(self, trials: Trials) -> None:
        machine, jobs = self._plan.machine, trials.main()
        if is_shared := self._plan.cluster.node_count > 1:  # the nodes must agree on what is next
            jobs += [*trials.more_readers(), *trials.other_reads(is_capped=True)]
        try:
            self._time(jobs)
        except IopathError as error:
            if self._feed.starved_fraction is None:
                raise
            self._note("feed.not-measured", "other loaders", error)
        require_coverage(self._feed.dataset)
        if is_shared or not self._feed.is_starved:
            return
        if not storage_may_limit(self._feed, machine):
            self._probe(trials.record_reads())
        else:
            self._probe(trials.more_readers())
            self._probe(trials.other_reads(is_capped=storage_is_capped(self._feed, machine)))

    def _probe(self, jobs: list[TimedJob]) -> None:
        """The verdict is in by now, and a probe that fails must not cost it."""
        for group in [jobs] if self._plan.rank_count > 1 else [[job] for job in jobs]:
            try:
                self._time(group)
            except IopathError as error:
                self._note("feed.not-measured", "storage probe", error)

    def _note(self, finding_id: str, subject: str, error: IopathError) -> None:
        note, findings = (
            not_measured(finding_id, subject, error.message, error.hint),
            self._run.record.findings,
        )
        if not any((one.subject, one.message) == (subject, note.message) for one in findings):
            findings.append(note)

    def _predict(self) -> None:
        record, plan = self._run.record, self._plan
        from_disk = [result for result in record.storage if not result.from_memory]
        known = Calibration(
            feed=self._feed, machine=plan.machine, loaders=plan.loaders, fio=from_disk
        )
        if known.is_possible:
            fixes = ranked_fixes(known, record.links) if self._feed.is_starved else ()
            self._update(needs=needs(known), fixes=fixes)

    def _judge(self) -> None:
        record, plan, feed = self._run.record, self._plan, self._feed
        others = [finding for finding in record.findings if finding not in self._judged]
        self._judged = [
            *feed_findings(feed, plan.machine, record.volume, plan.settings),
            *host_findings(feed, plan.machine),
            *part_findings(feed, record.links, record.volume),
            *missed_predictions(feed, plan.machine),
        ]
        record.findings = [*others, *self._judged]
        self._run.checkpoint()

    def _verify(self, trials: Trials) -> None:
        def time_fixes(fixes: list[Fix]) -> None:
            self._time(trials.of_fixes(fixes))

        count = self._plan.settings.verified_fixes
        for finding in try_best_fixes(lambda: self._feed, trials, count, time_fixes):
            self._run.add([finding])
        with suppress(IopathError):  # each of these has a figure already
            for _ in range(self._plan.settings.verify_repeats):
                time_fixes(disturbed_fixes(self._feed, self._plan.machine))

    def _time(self, jobs: list[TimedJob]) -> None:
        for launcher, job in launches(jobs, self._plan):
            run_worker(
                job,
                stall_timeout_s=self._plan.settings.stall_timeout_s,
                on_progress=self._run.progress,
                on_result=self._take,
                on_start=self._sampler.follow_process,
                launcher=launcher,
            )

    def _prepare(self, job: Job) -> list[Message]:
        timeout_s = self._plan.settings.stall_timeout_s
        return run_worker(job, stall_timeout_s=timeout_s, on_progress=self._run.progress)

    def _take(self, event: Message) -> None:
        match event:
            case ConsumerReady(gpu_address=address):
                self._update(**msgspec.structs.asdict(event))
                if address:
                    self._update(gpu_local_cpus=tuple(self._links.local_cpus(address)))
                    self._sampler.follow_gpu(address)
            case TrialDone(trial):
                busiest_link = "delivered" if self._feed.decodes_on_gpu else "copy"
                if trial.name == busiest_link and self._feed.gpu_address:
                    self._links.add_busy_gpu(self._feed.gpu_address)
                self._add_trial(trial)
            case SampleCosts(cpu_s):
                self._update(sample_cpu_s=cpu_s)
            case LoaderFailed(loader, message, hint):
                self._note("feed.not-measured", f"--loader {loader}", IopathError(message, hint))
            case GpuDecodingTimed(decoding):
                self._update(gpu_decoding=decoding)
                self._conclude()
            case GpuDecodingFailed(message, hint):
                self._note("feed.gpu-decoding", "--loader gpu", IopathError(message, hint))
            case FilesRead():
                self._run.record.feed = self._bad_files.added_to(self._feed, event)

    def _add_trial(self, trial: Trial) -> None:
        record, plan = self._run.record, self._plan
        record.timeline = self._sampler.timeline()
        # Reads through a memory map are not counted as requested.
        mapped_bytes = plan.loader.sample_bytes if plan.loader.read_pattern == "records" else None
        evidence = evidence_for(trial, record.timeline, plan.machine, mapped_bytes)
        self._update(trials=(*self._feed.trials, replace(trial, evidence=evidence)))
        self._update(fixes=measured_fixes(self._feed, plan.machine))
        self._conclude()

    def _conclude(self) -> None:
        plan = self._plan
        self._run.record.feed = with_conclusions(
            self._feed, plan.machine, plan.model, plan.settings, self._run.record.volume
        )
        self._run.checkpoint()
