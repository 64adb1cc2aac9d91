"""Each worker's share of anonymous memory, which also rises as it copies its parent's pages."""

import math
import mmap
import re
import time
from collections.abc import Sequence

from iopath_bench.system import attributes

_WORKERS_IN_A_READING = 8
# The exact figure takes a walk through the page tables, which holds up the worker's page faults.
_WALKING_FRACTION = 0.004


class WorkerMemory:
    """Between exact figures, it follows the resident size, which is free to read."""

    def __init__(self) -> None:
        self._others_bytes: dict[int, int] = {}  # the part of what is resident that others share
        self._latest_others_bytes: int | None = None
        self._walk_at_s = -math.inf
        self._walks = self._reads = 0

    def read(self, time_s: float, workers: Sequence[int]) -> dict[int, int]:
        """Of a few of them, in turn."""
        if workers and time_s >= self._walk_at_s:
            began_s = time.thread_time()
            self._walk(workers[self._walks % len(workers)])
            self._walks += 1
            self._walk_at_s = time_s + (time.thread_time() - began_s) / _WALKING_FRACTION
        if self._latest_others_bytes is None:
            return {}
        known, usual = self._others_bytes, self._latest_others_bytes
        self._others_bytes = {pid: known.get(pid, usual) for pid in workers}
        first, self._reads = self._reads, self._reads + min(len(workers), _WORKERS_IN_A_READING)
        chosen = (workers[turn % len(workers)] for turn in range(first, self._reads))
        return {
            pid: max(0, resident - self._others_bytes[pid])
            for pid in chosen
            if (resident := _resident_bytes(pid))
        }

    def _walk(self, pid: int) -> None:
        """psutil's PSS takes in files and shared memory."""
        summary = attributes.read(f"/proc/{pid}/smaps_rollup") or ""
        own = re.search(r"^(?:Pss_Anon|Private_Dirty):\s+(\d+) kB", summary, re.M)
        if own and (resident := _resident_bytes(pid)):
            self._others_bytes[pid] = self._latest_others_bytes = resident - 1024 * int(own[1])


def _resident_bytes(pid: int) -> int | None:
    """Less files and shared memory, through which batches pass. psutil takes thrice as long."""
    pages = (attributes.read(f"/proc/{pid}/statm") or "").split()
    return (int(pages[1]) - int(pages[2])) * mmap.PAGESIZE if len(pages) > 2 else None
