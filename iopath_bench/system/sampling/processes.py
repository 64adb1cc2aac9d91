"""What each process of a job has used since the last reading, and which are loader workers.

This reads /proc itself. psutil has no run-queue time and no I/O by thread, and it scans every
process on the node to find one's children.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from iopath_bench.system import attributes
from iopath_bench.system.sampling.thread_state import State, thread_state

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_EXITING, _FORKED_WITHOUT_EXEC = 0x4, 0x40  # PF_EXITING and PF_FORKNOEXEC
_HAS_CHILDREN_FILES = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
_IO_COUNTERS = {"requested_bytes": "rchar", "storage_bytes": "read_bytes"}
_BUSY_THREAD_S = 0.005  # between two readings
_TORCH_WORKER, _PYTHONS = "pt_data_worker", ("python", "pt_")


@dataclass(slots=True, kw_only=True)
class Process:
    pid: int
    parent: int
    name: str
    is_forked: bool
    """It runs no other program than its parent did."""
    used: dict[str, float]
    """By the names of the record's `Use`. A counter that cannot be read is left out."""
    busy_threads: int = 0
    awaited_files: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Thread:
    schedstat: str | None = None
    state: State = "running"
    totals: dict[str, float] = field(default_factory=dict)
    children: list[int] = field(default_factory=list)

    def read(self, process: Process, tid: int) -> bool:
        """Adds what it used to its process. Returns whether it has run, as most have not."""
        folder = f"/proc/{process.pid}/task/{tid}"
        schedstat = attributes.read(f"{folder}/schedstat")
        if schedstat == self.schedstat and schedstat and not schedstat.startswith("0 "):
            return False
        self.schedstat = schedstat
        self.children = list(map(int, (attributes.read(f"{folder}/children") or "").split()))
        io = attributes.read_counters(f"{folder}/io")
        now: dict[str, float] = {name: io[key] for name, key in _IO_COUNTERS.items() if key in io}
        if len(times := (schedstat or "").split()) == 3:
            now |= {"thread_cpu_s": int(times[0]) / 1e9, "run_queue_s": int(times[1]) / 1e9}
            if tid == process.pid:
                now |= {"main_cpu_s": now["thread_cpu_s"], "main_run_queue_s": now["run_queue_s"]}
        used = {name: max(0, total - self.totals.get(name, 0)) for name, total in now.items()}
        self.totals |= now
        process.busy_threads += used.pop("thread_cpu_s", 0) > _BUSY_THREAD_S
        for name, amount in used.items():
            process.used[name] += amount
        return True

    def charge(self, process: Process, tid: int, seconds: float, *, has_run: bool) -> None:
        """Takes its present state for that of the time gone by."""
        if has_run or self.state != "asleep":  # one that slept, and has not run since, still sleeps
            self.state, path = thread_state(process.pid, tid)
            process.awaited_files += [path] if path else []
        if self.state in ("blocked", "opening"):
            process.used["blocked_s"] += seconds
            process.used["opening_s"] += seconds * (self.state == "opening")
        elif self.state == "asleep" and tid == process.pid:
            process.used["asleep_s"] += seconds


class ProcessTree:
    """A process's first reading covers its whole life. A reaped child is not counted twice."""

    def __init__(self) -> None:
        self._cpu_s: dict[int, float] = {}
        self._threads: dict[int, _Thread] = {}

    def read(self, root_pid: int, elapsed_s: float | None = None) -> list[Process]:
        """Parents first. With the time since the last reading, it also samples threads' states."""
        cpu_before, self._cpu_s = self._cpu_s, {}
        threads_before, self._threads = self._threads, {}
        pids = [root_pid] if _HAS_CHILDREN_FILES else _with_descendants(root_pid)
        processes = []
        for pid in pids:  # which grows
            name, fields = _stat(pid)
            if not fields or pid in self._cpu_s:
                continue
            self._cpu_s[pid] = (int(fields[11]) + int(fields[12])) / _TICKS_PER_S
            cpu_s = max(0, self._cpu_s[pid] - cpu_before.get(pid, 0))
            process = Process(
                pid=pid,
                parent=int(fields[1]),
                name=name,
                is_forked=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
                used=defaultdict(int, cpu_s=cpu_s, alive_s=elapsed_s or 0),
            )
            # By thread, because a process's own file takes in the I/O of each child that it reaps.
            for tid in _thread_ids(pid):
                thread = self._threads[tid] = threads_before.get(tid) or _Thread()
                has_run = thread.read(process, tid)
                if elapsed_s is not None:
                    thread.charge(process, tid, elapsed_s, has_run=has_run)
                pids += thread.children
            processes.append(process)
        return processes


def find_workers(processes: Sequence[Process], trainers: Collection[int]) -> dict[int, int]:
    """For each loader worker, the nearest trainer above it; failing that, its parent."""
    parents = {process.pid: process.parent for process in processes}

    def owner(worker: Process) -> int:
        above = worker.parent
        while above in parents and above not in trainers:
            above = parents[above]
        return above if above in trainers else worker.parent

    def may_load(process: Process) -> bool:
        is_python = process.name.startswith(_PYTHONS) or process.parent in trainers
        return process.is_forked and is_python and process.parent in parents

    others = [process for process in processes if process.pid not in trainers]
    named = [process for process in others if process.name == _TORCH_WORKER]
    return {worker.pid: owner(worker) for worker in named or filter(may_load, others)}


def is_exiting(pid: int) -> bool:
    _, fields = _stat(pid)
    return not fields or bool(int(fields[6]) & _EXITING)


def allowed_cpus(pid: int) -> set[int]:
    """Empty for a process that has ended."""
    with suppress(OSError):
        return os.sched_getaffinity(pid)
    return set()


def _stat(pid: int) -> tuple[str, list[str]]:
    """Its name, and the fields that follow it; none for a process that has gone."""
    start, _, rest = (attributes.read(f"/proc/{pid}/stat") or "").rpartition(") ")
    fields = rest.split()
    return start.partition("(")[2], fields if len(fields) > 12 else []


def _thread_ids(pid: int) -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    return []


def _with_descendants(root_pid: int) -> list[int]:
    with suppress(psutil.Error):
        return [root_pid, *(child.pid for child in psutil.Process(root_pid).children(True))]
    return []
