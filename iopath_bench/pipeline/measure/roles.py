"""Which of a job's processes are loader workers, and whose."""

from collections.abc import Collection, Sequence

from iopath_bench.system.sampling.process_tree import Process

_TORCH_WORKER = "pt_data_worker"
_PYTHONS = ("python", "pt_")


def find_workers(processes: Sequence[Process], trainers: Collection[int]) -> dict[int, int]:
    """For each worker, the nearest trainer above it; failing that, its parent."""
    by_pid = {process.pid: process for process in processes}

    def owner(worker: Process) -> int:
        above = worker.parent
        while above in by_pid and above not in trainers:
            above = by_pid[above].parent
        return above if above in trainers else worker.parent

    def may_load(process: Process) -> bool:
        is_pythons = process.name.startswith(_PYTHONS) or process.parent in trainers
        return process.is_forked and is_pythons and process.parent in by_pid

    others = [process for process in processes if process.pid not in trainers]
    named = [process for process in others if process.name == _TORCH_WORKER]
    return {worker.pid: owner(worker) for worker in named or filter(may_load, others)}
