"""Running totals of what a process and its descendants have used."""

from collections import Counter
from collections.abc import Iterable

from iopath_bench.system.record.timeline import HostSample
from iopath_bench.system.sampling.process_tree import Process


class Usage:
    """Totals never fall when a process ends."""

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()

    def add(self, processes: Iterable[Process]) -> None:
        for process in processes:
            self._totals.update(process.used)

    def sample(self, time_s: float) -> HostSample:
        """With the job's own fields filled in."""
        run_queue_s = self._totals.get("run_queue_s")
        return HostSample(
            time_s=time_s,
            job_cpu_s=round(self._totals["cpu_s"], 4),
            job_run_queue_s=run_queue_s and round(run_queue_s, 4),
            job_requested_bytes=self._totals.get("requested_bytes"),
            job_storage_bytes=self._totals.get("storage_bytes"),
            busy_cpu_s=None,
            throttled_s=None,
        )
