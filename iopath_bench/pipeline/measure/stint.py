"""One run of training: the processes that trained at the same time, and what they used."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from iopath_bench.pipeline.measure.history import Thinned
from iopath_bench.pipeline.measure.inbox import Report
from iopath_bench.pipeline.measure.ledger import Ledger
from iopath_bench.pipeline.measure.lockstep import Lockstep
from iopath_bench.pipeline.measure.reader import Reading
from iopath_bench.pipeline.measure.tally import MAX_PROCESSES, Tally
from iopath_bench.pipeline.measure.totals import JUDGED
from iopath_bench.pipeline.record.job import Rank, Training, Use, Worker
from iopath_bench.system.record.timeline import DiskSample

_MEMORY_POINTS = 32
_IN_STEP_FRACTION = 0.9
_DORMANT_FRACTION = 0.05  # of the busiest worker's pace


class Stint:
    def __init__(self) -> None:
        self.ledgers: dict[int, Ledger] = {}
        self.tally = Tally()
        self.fewest_worker_cpus: int | None = None
        self.evaluating = Tally()
        self._saving, self._pending = Tally(), Tally()
        self._lockstep = Lockstep()
        self._marks: dict[int, int] = {}
        self._resets: int | None = None
        self._gpus_of: dict[int, Collection[str]] = {}
        self._memory: dict[int, tuple[int, Thinned[tuple[float, int]]]] = {}

    def hear(self, pid: int, report: Report) -> None:
        ledger = self.ledgers[pid]
        resets = ledger.resets
        ledger.hear(report)
        if ledger.resets != resets and resets:  # the steps so far were no training after all
            self._lockstep = Lockstep()
        if ledger.trains:
            self._lockstep.add(ledger.step_waits)
        ledger.step_waits.clear()

    def take(self, reading: Reading, disks_before: Mapping[str, DiskSample]) -> None:
        """Until a loop is seen to train, everything counts. From then on, only its training."""
        owners = {*reading.workers.values(), *reading.gpus_of}
        trainers = {*self.ledgers, *owners, *(process.pid for process in reading.processes[:1])}
        self._gpus_of |= reading.gpus_of
        self._follow_memory(reading)
        ledgers = self.ledgers.values()
        marks = {one.pid: mark for one in ledgers if (mark := one.judged_until_ns) is not None}
        resets = sum(ledger.resets for ledger in ledgers)
        if marks and resets != self._resets:
            self.tally, self._pending, self._resets = Tally(), Tally(), resets
        elif self._resets is None:
            self.tally.add_reading(reading, trainers, disks_before)
        elif savers := {one.pid for one in ledgers if one.phase == "checkpoint"}:
            for process in reading.processes:
                if process.pid in savers:
                    self._saving.add("process", process.pid, process.used)
        elif any(one.phase == "evaluation" for one in ledgers):
            self._pending = Tally()  # it holds the evaluation's start
            self.evaluating.add_reading(reading, (), disks_before)
        elif marks:
            # Held back until another fetch shows that it was a step, and not the job's epilogue.
            if marks != self._marks:
                self.tally.absorb(self._pending)
                self._pending = Tally()
            self._pending.add_reading(reading, trainers, disks_before)
        self._marks = marks
        _forget_oldest(self._gpus_of)

    def _follow_memory(self, reading: Reading) -> None:
        for pid, owner in reading.workers.items():
            series = self._memory.pop(pid, None)
            self._memory[pid] = owner, series[1] if series else Thinned(_MEMORY_POINTS)
        for pid, size in reading.memory_bytes.items():
            self._memory[pid][1].add((reading.time_s, size))
        _forget_oldest(self._memory)

    @property
    def weight(self) -> tuple[bool, bool, float]:
        """For choosing among several. Training that was seen from inside comes first."""
        is_timed = self._resets is not None
        trains = any(ledger.trains for ledger in self.ledgers.values())
        return is_timed, is_timed and trains, self.tally.elapsed_s

    def lockstep_wait_s(self, ranks: Sequence[Rank]) -> float | None:
        """Only of the ranks of one job: each has its own number, and all have come as far."""
        ledgers = [ledger for ledger in self.ledgers.values() if ledger.trains]
        numbers = {ledger.rank for ledger in ledgers} - {None}
        steps = [rank.training.batches for rank in ranks if rank.training]
        if not 1 < len(ranks) == len(ledgers) == len(numbers) == len(steps):
            return None
        return self._lockstep.wait_s() if min(steps) >= _IN_STEP_FRACTION * max(steps) else None

    def ranks(self) -> tuple[Rank, ...]:
        trainings = {pid: one for pid, led in self.ledgers.items() if (one := led.training())}
        judged = [pid for pid, one in trainings.items() if one.phases_s.keys() & JUDGED]
        trained = [pid for pid in judged if self.ledgers[pid].trains]  # others only evaluate
        pids = sorted(trained or judged or self._likely_trainers(trainings) or trainings)
        numbers = [self.ledgers[pid].rank if pid in self.ledgers else None for pid in pids]
        are_numbered = len(set(numbers) - {None}) == len(pids)
        ranks = (
            Rank(
                number=number if are_numbered and number is not None else position,
                pid=pid,
                training=trainings.get(pid),
                own=self.tally.use("process", pid),
                workers=self._use_of_workers(pid, trainings.get(pid)),
                saving=self._saving.use("process", pid)
                if self._saving.of("process", pid)
                else None,
                gpu_address=(address := self._busiest_gpu(pid)),
                gpu_idle_fraction=None if address is None else self._idle_fraction(address),
            )
            for position, (pid, number) in enumerate(zip(pids, numbers, strict=True))
        )
        return tuple(sorted(ranks, key=lambda rank: rank.number))

    def workers(self) -> tuple[Worker, ...]:
        return tuple(
            Worker(
                pid=pid,
                rank_pid=owner,
                use=self.tally.use("worker", pid),
                memory=tuple(memory.points()),
            )
            for pid, (owner, memory) in self._memory.items()
            if self.tally.of("worker", pid)
        )

    def _use_of_workers(self, rank_pid: int, training: Training | None) -> Use:
        other = training.evaluation_loader if training and training.loader.workers == 0 else None
        if other and other.workers:  # they are all the evaluation's
            return Use()
        uses = [one.use for one in self.workers() if one.rank_pid == rank_pid and one.use.alive_s]
        paces = [(use.cpu_s + use.blocked_s) / use.alive_s for use in uses]
        least = _DORMANT_FRACTION * max(paces, default=0)
        dormant = [use for use, pace in zip(uses, paces, strict=True) if pace < least]
        total = self.tally.use("workers", rank_pid)
        return replace(
            total,
            alive_s=total.alive_s - sum(use.alive_s for use in dormant),
            asleep_s=max(0, total.asleep_s - sum(use.asleep_s for use in dormant)),
        )

    def is_shared(self, address: str | None) -> bool:
        gpu = self.tally.of("gpu", address)
        return gpu.get("shared_s", 0) > gpu.get("elapsed_s", 0) / 2

    def _likely_trainers(self, heard: Collection[int]) -> list[int]:
        """Those with a loader, a GPU or workers, else the root; less any that came and went."""
        seen = self.tally.pids("process")
        pids = (
            [pid for pid in seen if pid in heard]
            or [pid for pid in seen if pid in self._gpus_of]
            or [pid for pid in seen if self.tally.of("workers", pid)]
            or seen
        )
        lives_s = {pid: self.tally.of("process", pid)["alive_s"] for pid in pids}
        return [pid for pid in pids if lives_s[pid] >= fmean(lives_s.values()) / 2]

    def _busiest_gpu(self, pid: int) -> str | None:
        """A process can hold a context on GPUs that it does not train on."""
        addresses = self._gpus_of.get(pid, ())
        return max(addresses, key=lambda a: self.tally.of("gpu", a).get("busy_s", 0), default=None)

    def _idle_fraction(self, address: str) -> float | None:
        gpu = self.tally.of("gpu", address)
        return 1 - gpu["busy_s"] / gpu["elapsed_s"] if gpu.get("elapsed_s") else None


def _forget_oldest(by_pid: dict[int, Any]) -> None:
    while len(by_pid) > MAX_PROCESSES:
        del by_pid[next(iter(by_pid))]
