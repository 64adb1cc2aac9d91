"""What each process and thread of a job has used since the last reading."""

import os
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from iopath_bench.system import attributes

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_EXITING, _FORKED_WITHOUT_EXEC = 0x4, 0x40  # PF_EXITING and PF_FORKNOEXEC
_HAS_CHILDREN_FILES = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
_IO_COUNTERS = {"requested_bytes": "rchar", "storage_bytes": "read_bytes"}


@dataclass(slots=True, kw_only=True)
class Process:
    pid: int
    parent: int
    name: str
    is_forked: bool
    """It runs no other program than its parent did."""
    used: dict[str, float]
    """By the names of `record.job.Use`. A counter that cannot be read is left out."""
    threads_cpu_s: dict[int, float]
    """Of the threads that ran."""


@dataclass(slots=True)
class _Thread:
    schedule: str | None = None
    totals: dict[str, float] = field(default_factory=dict)
    children: list[int] = field(default_factory=list)


class ProcessTree:
    """A process's first reading covers its whole life. A reaped child is not counted twice."""

    def __init__(self) -> None:
        self._cpu_s: dict[int, float] = {}
        self._threads: dict[int, _Thread] = {}

    def read(self, root_pid: int) -> list[Process]:
        """Parents come before their children."""
        cpu_before, self._cpu_s = self._cpu_s, {}
        threads_before, self._threads = self._threads, {}
        pids = [root_pid] if _HAS_CHILDREN_FILES else _all_descendants(root_pid)
        processes = []
        for pid in pids:  # which grows
            name, fields = _status(pid)
            if not fields or pid in self._cpu_s:
                continue
            self._cpu_s[pid] = (int(fields[11]) + int(fields[12])) / TICKS_PER_S
            process = Process(
                pid=pid,
                parent=int(fields[1]),
                name=name,
                is_forked=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
                used={"cpu_s": max(0, self._cpu_s[pid] - cpu_before.get(pid, 0))},
                threads_cpu_s={},
            )
            # By thread, because a process's own file takes in the I/O of each child that it reaps.
            for tid in _thread_ids(pid):
                thread = self._threads[tid] = threads_before.get(tid) or _Thread()
                _read_thread(process, tid, thread)
                pids += thread.children
            processes.append(process)
        return processes


def is_ending(pid: int) -> bool:
    _, fields = _status(pid)
    return not fields or bool(int(fields[6]) & _EXITING)


def _status(pid: int) -> tuple[str, list[str]]:
    """Its name, and the fields that follow it; none for a process that has gone."""
    start, _, rest = (attributes.read(f"/proc/{pid}/stat") or "").rpartition(") ")
    fields = rest.split()
    return start.partition("(")[2], fields if len(fields) > 12 else []


def _read_thread(process: Process, tid: int, thread: _Thread) -> None:
    folder = f"/proc/{process.pid}/task/{tid}"
    schedule = attributes.read(f"{folder}/schedstat")
    if schedule == thread.schedule and schedule and not schedule.startswith("0 "):
        return  # it has not run, as most of a framework's threads have not
    thread.schedule = schedule
    thread.children = list(map(int, (attributes.read(f"{folder}/children") or "").split()))
    io = attributes.read_counters(f"{folder}/io")
    totals: dict[str, float] = {name: io[key] for name, key in _IO_COUNTERS.items() if key in io}
    if len(times := (schedule or "").split()) == 3:
        totals |= {"cpu_s": int(times[0]) / 1e9, "run_queue_s": int(times[1]) / 1e9}
    used = {name: max(0, total - thread.totals.get(name, 0)) for name, total in totals.items()}
    thread.totals |= totals
    if tid == process.pid:
        process.used |= {f"main_{name}": used[name] for name in used.keys() - _IO_COUNTERS}
    process.threads_cpu_s[tid] = used.pop("cpu_s", 0)
    for name, amount in used.items():
        process.used[name] = process.used.get(name, 0) + amount


def _thread_ids(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def _all_descendants(root_pid: int) -> list[int]:
    with suppress(psutil.Error):
        return [root_pid, *(child.pid for child in psutil.Process(root_pid).children(True))]
    return []


def allowed_cpus(pid: int) -> set[int]:
    """None, for a process that has ended."""
    try:
        return os.sched_getaffinity(pid)
    except OSError:
        return set()
