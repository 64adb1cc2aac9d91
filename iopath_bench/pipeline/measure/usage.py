"""Adds readings up, for the job as a whole and for each rank, worker, GPU and disk."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

from iopath_bench.pipeline.record.job import Use
from iopath_bench.system.sampling.history import forget_oldest
from iopath_bench.system.sampling.sampler import Reading
from iopath_bench.system.sampling.totals import Totals

Subject = Literal["host", "job", "trainer", "workers-of", "worker", "gpu", "disk", "file"]

MAX_PROCESSES = 256


@dataclass(kw_only=True)
class Interval:
    """Two readings of a job in a row, and what the observer knows besides."""

    earlier: Reading
    later: Reading
    gpus_of: Mapping[int, Collection[str]] = field(default_factory=dict)
    shared_gpus: Collection[str] = ()
    memory_bytes: Mapping[int, int] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.later.time_s - self.earlier.time_s

    @property
    def host(self) -> dict[str, float]:
        before, now = self.earlier.host, self.later.host
        return now.since(before) if before and now else {}


class Usage:
    def __init__(self) -> None:
        self.by: dict[Subject, dict[Any, Totals]] = defaultdict(dict)

    def add(self, interval: Interval, trainers: Collection[int]) -> None:
        reading, seconds = interval.later, interval.seconds
        self._latest("host").add(seconds, interval.host)
        for process in reading.processes:
            self._latest("job").add(seconds, process.used)
            if process.pid in reading.workers:
                self._latest("worker", process.pid).add(seconds, process.used)
                self._latest("workers-of", reading.workers[process.pid]).add(seconds, process.used)
            elif process.pid in trainers:
                self._latest("trainer", process.pid).add(seconds, process.used)
            for path in process.awaited_files:
                self._latest("file", path)
        for card in reading.gpus:
            if (busy := card.utilization_fraction) is not None:
                shared_s = seconds * (card.address in interval.shared_gpus)
                amounts = {"busy_s": seconds * busy, "shared_s": shared_s}
                self._latest("gpu", card.address).add(seconds, amounts)
        disks_before = {disk.name: disk for disk in interval.earlier.disks}
        for disk in reading.disks:
            grown = disk.since(disks_before.get(disk.name, disk))
            if grown["reads"] or grown["writes"]:
                self._latest("disk", disk.name).add(seconds, grown)

    def update(self, other: Self) -> None:
        for subject, all_totals in other.by.items():
            for key, totals in all_totals.items():
                self._latest(subject, key).update(totals)

    def of(self, subject: Subject, key: object = None) -> Totals:
        return self.by[subject].get(key) or Totals()

    def use(self, subject: Subject, key: object = None) -> Use:
        amounts = self.of(subject, key).amounts
        return msgspec.convert({name: round(total, 4) for name, total in amounts.items()}, Use)

    def _latest(self, subject: Subject, key: object = None) -> Totals:
        """Beyond a limit, whichever was seen longest ago is forgotten."""
        all_totals = self.by[subject]
        totals = all_totals[key] = all_totals.pop(key) if key in all_totals else Totals()
        forget_oldest(all_totals, MAX_PROCESSES)
        return totals
