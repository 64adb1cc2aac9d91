"""From an observer's tallies to a judged record, for `watch` and for `saturate --workload`."""

import os
from collections import Counter

from msgspec.structs import replace

from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.pipeline.judge.job.findings import job_findings
from iopath_bench.pipeline.judge.job.verdict import starvation_reason, with_verdict
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.record.job import BlindSpot, JobFeed
from iopath_bench.pipeline.watch.storage import probe_files
from iopath_bench.system import attributes
from iopath_bench.system.mounts import Mount, mount_of, read_mounts
from iopath_bench.system.record.volume import IoLimit
from iopath_bench.system.run import Run, not_measured
from iopath_bench.system.volume import read_volume


class Diagnosis:
    def __init__(self, run: Run, feed: JobFeed, profile: Profile) -> None:
        self.feed = feed
        self._run, self._profile = run, profile
        self._files: list[str] = []
        self._judged: list[Finding] = []

    def take(self, observer: Observer) -> None:
        record, reader = self._run.record, observer.reader
        record.machine, record.timeline = reader.machine, observer.seen.history.timeline()
        feed = observer.seen.fill_in(self.feed)
        numbers = {one.name: attributes.read(f"/sys/block/{one.name}/dev") for one in feed.disks}
        caps = {
            name: reader.cgroups.io_limits(number) for name, number in numbers.items() if number
        }
        limits = tuple(IoLimit(device=name, **cap) for name, cap in caps.items() if cap)
        hidden: list[BlindSpot] = ["cgroup"] if reader.are_limits_hidden else []
        self.feed = replace(feed, io_limits=limits, blind_spots=feed.blind_spots + hidden)
        self._files = _on_the_busiest_mount(observer.seen.files(), reader.mounts)
        if self._files:
            folder = os.path.commonpath(list(map(os.path.dirname, self._files)))
            record.volume = read_volume(folder, cgroups=reader.cgroups)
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


def _on_the_busiest_mount(paths: list[str], its_mounts: list[Mount]) -> list[str]:
    """None, if those paths name other files here, as they can outside the job's container."""
    folders = set(map(os.path.dirname, paths))
    by_folder = {folder: mount_of(folder, its_mounts) for folder in folders}
    counts = Counter(by_folder[os.path.dirname(path)] for path in paths)
    busiest = max(counts, key=counts.__getitem__, default=None)
    chosen = [path for path in paths if by_folder[os.path.dirname(path)] == busiest]
    ours = mount_of(chosen[0], read_mounts()) if chosen else None
    return chosen if busiest and ours and _place(ours) == _place(busiest) else []


def _place(mount: Mount) -> tuple[str, str, str]:
    return mount.number, mount.root, mount.point
