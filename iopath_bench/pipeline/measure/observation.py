"""Everything that was seen of a job, from readings and the probe's reports. It reads nothing."""

from msgspec.structs import replace

from iopath_bench.pipeline.measure.phases import PhaseTracker
from iopath_bench.pipeline.measure.reports import Report
from iopath_bench.pipeline.measure.training_run import TrainingRun
from iopath_bench.pipeline.measure.usage import MAX_PROCESSES, Interval
from iopath_bench.pipeline.record.job import BlindSpot, JobFeed
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.sampling.history import History


class Observation:
    def __init__(self, history: History, clock_origin_s: float) -> None:
        self.current, self._best_earlier = TrainingRun(), TrainingRun()
        self._history = history
        self._origin_ns = self._run_began_ns = round(clock_origin_s * 1e9)
        self._has_ended = False
        self._blind_spots: dict[BlindSpot, None] = {}

    @property
    def judged(self) -> TrainingRun:
        return max(self.current, self._best_earlier, key=lambda run: run.priority)

    def add_report(self, pid: int, report: Report) -> None:
        self._blind_spots |= dict.fromkeys(report.blind_spots)
        if pid not in self.current.trackers:
            if not report.loaders or len(self.current.trackers) >= MAX_PROCESSES:
                return
            if self._has_ended:  # a script that trains twice is not a job of two ranks
                self._blind_spots["other-runs"] = None
                self._run_began_ns = max(one.until_ns for one in self.current.trackers.values())
                self._best_earlier, self.current = self.judged, TrainingRun()
                self._has_ended = False
            tracker = PhaseTracker(pid, self._run_began_ns, self._origin_ns, self._history.add_span)
            self.current.trackers[pid] = tracker
        self.current.add_report(pid, report)

    def add_interval(self, interval: Interval) -> None:
        reading, trackers = interval.later, self.current.trackers
        alive = [trackers[one.pid] for one in reading.processes if one.pid in trackers]
        self._has_ended = bool(trackers) and not alive
        self._history.add(tracker.progress(reading.time_s) for tracker in alive)
        if interval.seconds and interval.host:
            self.current.add_interval(interval)

    def fill_in(self, feed: JobFeed, machine: Machine) -> JobFeed:
        return self.judged.fill_in(replace(feed, blind_spots=list(self._blind_spots)), machine)
