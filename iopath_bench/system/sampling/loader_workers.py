"""How a job's loader processes behave: how many start, and their threads and CPUs."""

from collections.abc import Sequence

from iopath_bench.system.sampling.process_tree import Process, allowed_cpus

_BUSY_S = 0.005  # between two samples


class LoaderWorkers:
    def __init__(self) -> None:
        self.started = 0
        self.most_busy_threads: int | None = None
        self.fewest_cpus: int | None = None
        self._alive: set[int] = set()

    def update(self, workers: Sequence[Process]) -> None:
        before, self._alive = self._alive, {worker.pid for worker in workers}
        self.started += len(self._alive - before)
        busy = (sum(s > _BUSY_S for s in worker.threads_cpu_s.values()) for worker in workers)
        self.most_busy_threads = max(busy, default=None)
        self.fewest_cpus = min(map(len, filter(None, map(allowed_cpus, self._alive))), default=None)
