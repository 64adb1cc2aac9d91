"""Adds readings up, for the job as a whole and for each rank, worker, GPU and disk."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import Literal

import msgspec

from iopath_bench.pipeline.measure.reader import Reading
from iopath_bench.pipeline.record.job import DiskUse, Use
from iopath_bench.system.record.timeline import DiskSample

Subject = Literal["job", "host", "process", "workers", "worker", "gpu", "disk", "file"]

MAX_PROCESSES = 256


class Tally:
    def __init__(self) -> None:
        self._totals: dict[Subject, dict[Hashable, Counter[str]]] = defaultdict(dict)

    def add(self, subject: Subject, key: Hashable, amounts: Mapping[str, float]) -> None:
        """Beyond a limit, whichever was heard of longest ago is forgotten."""
        totals = self._totals[subject]
        totals[key] = total = totals.pop(key, None) or Counter()
        total.update(amounts)
        if len(totals) > MAX_PROCESSES:
            del totals[next(iter(totals))]

    def add_reading(
        self, reading: Reading, trainers: Collection[int], disks_before: Mapping[str, DiskSample]
    ) -> None:
        self.add("host", None, {"elapsed_s": reading.elapsed_s, **reading.host})
        for process in reading.processes:
            self.add("job", None, process.used)
            if process.pid in reading.workers:
                self.add("worker", process.pid, process.used)
                self.add("workers", reading.workers[process.pid], process.used)
            elif process.pid in trainers:
                self.add("process", process.pid, process.used)
        for path in reading.files:
            self.add("file", path, {})
        for gpu in reading.gpus:
            if gpu.utilization_fraction is not None:
                busy_s = gpu.utilization_fraction * reading.elapsed_s
                shared_s = reading.elapsed_s * (gpu.address in reading.shared_gpus)
                amounts = {"elapsed_s": reading.elapsed_s, "busy_s": busy_s, "shared_s": shared_s}
                self.add("gpu", gpu.address, amounts)
        for disk in reading.disks:
            before = disks_before.get(disk.name, disk)
            if disk.reads != before.reads or disk.writes != before.writes:
                self.add("disk", disk.name, disk.since(before))

    def absorb(self, other: "Tally") -> None:
        for subject, totals in other._totals.items():
            for key, amounts in totals.items():
                self.add(subject, key, amounts)

    @property
    def elapsed_s(self) -> float:
        return self.of("host").get("elapsed_s", 0)

    def of(self, subject: Subject, key: Hashable = None) -> Mapping[str, float]:
        return self._totals[subject].get(key, {})

    def pids(self, subject: Subject) -> list[int]:
        return [key for key in self._totals[subject] if isinstance(key, int)]

    def files(self) -> list[str]:
        return list(map(str, self._totals["file"]))

    def use(self, subject: Subject, key: Hashable = None) -> Use:
        totals = {name: round(total, 4) for name, total in self.of(subject, key).items()}
        return msgspec.convert(totals, Use)

    def disks(self) -> tuple[DiskUse, ...]:
        """The busiest first."""
        totals = self._totals["disk"].items()
        uses = (DiskUse.over(self.elapsed_s, str(name), total) for name, total in totals)
        return tuple(sorted(uses, key=lambda use: -use.read_bytes_per_s - use.written_bytes_per_s))
