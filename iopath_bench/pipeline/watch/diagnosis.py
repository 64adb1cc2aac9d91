"""From an observer's tallies to a judged record, for `watch` and for `saturate --workload`."""

from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.pipeline.judge.job.findings import job_findings
from iopath_bench.pipeline.judge.job.verdict import starvation_reason, with_verdict
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.watch.storage import probe_files
from iopath_bench.system.run import Run, not_measured
from iopath_bench.system.sampling.sampler import Sampler


class Diagnosis:
    def __init__(self, run: Run, feed: JobFeed, profile: Profile) -> None:
        self.feed = feed
        self._run, self._profile = run, profile
        self._files: list[str] = []
        self._judged: list[Finding] = []

    def take(self, sampler: Sampler, observer: Observer) -> None:
        record = self._run.record
        record.machine, record.timeline = observer.machine, sampler.timeline()
        self.feed, self._files = observer.fill_in(self.feed), observer.files()
        record.volume = observer.volume() or record.volume
        self.judge()

    def judge(self) -> None:
        record, settings = self._run.record, self._profile.watch
        assert record.machine is not None
        record.feed = self.feed = with_verdict(self.feed, record.machine, settings)
        others = [finding for finding in record.findings if finding not in self._judged]
        self._judged = list(job_findings(self.feed, record.machine, settings))
        record.findings = [*self._judged, *others]

    def probe_storage(self) -> None:
        """Only once the job has ended: the probes would slow it, and it them."""
        machine, settings = self._run.record.machine, self._profile.watch
        assert machine is not None
        is_storage = starvation_reason(self.feed, machine, settings) == "storage"
        if is_storage and self.feed.bottleneck == "unknown" and settings.probe_storage:
            self._run.checkpoint()
            try:
                self.feed = probe_files(self._run, self.feed, self._files, self._profile.saturate)
            except IopathError as error:
                self._run.add([not_measured("storage.not-measured", "storage", error.message)])
            self.judge()
