"""One run of training: the processes that trained at the same time, and what they used."""

from collections.abc import Collection, Sequence
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.pipeline.measure.lockstep import Lockstep
from iopath_bench.pipeline.measure.phase_totals import JUDGED
from iopath_bench.pipeline.measure.phases import PhaseTracker
from iopath_bench.pipeline.measure.reports import Report
from iopath_bench.pipeline.measure.usage import MAX_PROCESSES, Interval, Usage
from iopath_bench.pipeline.record.job import DiskUse, JobFeed, Rank, Training, Use, Worker
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.sampling.history import Downsampled, forget_oldest
from iopath_bench.system.sampling.totals import Totals, host_evidence

_MEMORY_POINTS = 32
_IN_STEP_FRACTION = 0.9
_DORMANT_FRACTION = 0.05  # of the busiest worker's pace


class TrainingRun:
    def __init__(self) -> None:
        self.trackers: dict[int, PhaseTracker] = {}
        self.usage = Usage()
        self._unconfirmed, self._saving, self._evaluating = Usage(), Usage(), Totals()
        self._lockstep = Lockstep()
        self._judged_until_ns: dict[int, int] = {}
        self._restarts: int | None = None
        self._fewest_worker_cpus: int | None = None
        self._gpus_of: dict[int, Collection[str]] = {}
        self._workers: dict[int, tuple[int, Downsampled[tuple[float, int]]]] = {}
        """For each, its trainer and its memory over time."""

    def add_report(self, pid: int, report: Report) -> None:
        tracker = self.trackers[pid]
        restarts = tracker.restarts
        step_waits = tracker.add(report)
        if tracker.restarts != restarts and restarts:  # the steps so far were no training after all
            self._lockstep = Lockstep()
        if tracker.trains:
            self._lockstep.add(step_waits)

    def add_interval(self, interval: Interval) -> None:
        """Until a loop is seen to train, everything counts. From then on, only its training."""
        reading, trackers = interval.later, self.trackers.values()
        self._follow_workers(interval)
        root = reading.processes[0].pid
        trainers = {root, *self.trackers, *reading.workers.values(), *interval.gpus_of}
        until_ns = {one.pid: ns for one in trackers if (ns := one.judged_until_ns) is not None}
        restarts = sum(tracker.restarts for tracker in trackers)
        if until_ns and restarts != self._restarts:
            self.usage, self._unconfirmed, self._restarts = Usage(), Usage(), restarts
        elif self._restarts is None:
            self.usage.add(interval, trainers)
        elif savers := {one.pid for one in trackers if one.phase == "checkpoint"}:
            self._saving.add(interval, savers)
        elif any(one.phase == "evaluation" for one in trackers):
            self._unconfirmed = Usage()  # it holds the evaluation's start
            self._evaluating.add(interval.seconds, interval.host)
        elif until_ns:
            # Held back until another fetch shows that it was a step, and not the job's epilogue.
            if until_ns != self._judged_until_ns:
                self.usage.update(self._unconfirmed)
                self._unconfirmed = Usage()
            self._unconfirmed.add(interval, trainers)
        self._judged_until_ns = until_ns

    def _follow_workers(self, interval: Interval) -> None:
        reading = interval.later
        for pid, owner in reading.workers.items():
            known = self._workers.pop(pid, None)
            self._workers[pid] = owner, known[1] if known else Downsampled(_MEMORY_POINTS)
        for pid, size in interval.memory_bytes.items():
            self._workers[pid][1].add((reading.time_s, size))
        if reading.host and reading.host.fewest_worker_cpus:
            self._fewest_worker_cpus = reading.host.fewest_worker_cpus
        self._gpus_of |= interval.gpus_of
        forget_oldest(self._workers, MAX_PROCESSES)
        forget_oldest(self._gpus_of, MAX_PROCESSES)

    @property
    def priority(self) -> tuple[bool, bool, float]:
        """For choosing among several. Training that was seen from inside comes first."""
        is_timed = self._restarts is not None
        trains = any(tracker.trains for tracker in self.trackers.values())
        return is_timed, is_timed and trains, self.usage.of("host").elapsed_s

    def fill_in(self, feed: JobFeed, machine: Machine) -> JobFeed:
        usage, host = self.usage, self.usage.of("host")
        workers = [
            Worker(pid=pid, rank_pid=owner, use=usage.use("worker", pid), memory=tuple(size.points))
            for pid, (owner, size) in self._workers.items()
            if pid in usage.by["worker"]
        ]
        ranks = self._ranks(workers)
        if not host.elapsed_s:
            return replace(feed, ranks=ranks)
        disks = [DiskUse.over(host.elapsed_s, n, t.amounts) for n, t in usage.by["disk"].items()]
        disks.sort(key=lambda disk: -disk.read_bytes_per_s - disk.written_bytes_per_s)
        shared = (usage.of("gpu", rank.gpu_address).per_second("shared_s") or 0 for rank in ranks)
        is_shared = max(shared, default=0) > 0.5
        evidence = host_evidence(host, machine)
        return replace(
            feed,
            judged_s=host.elapsed_s,
            use=usage.use("job"),
            throttled_s=host.amounts.get("throttled_s"),
            evidence=replace(evidence, fewest_worker_cpus=self._fewest_worker_cpus),
            ranks=ranks,
            workers=tuple(workers),
            disks=tuple(disks),
            blind_spots=[*feed.blind_spots, "shared-gpu"] if is_shared else feed.blind_spots,
            lockstep_wait_s=self._lockstep_wait_s(ranks),
            evaluation_cores=self._evaluating.per_second("job_cpu_s"),
        )

    def _ranks(self, workers: Sequence[Worker]) -> tuple[Rank, ...]:
        trainings = {pid: one for pid, by in self.trackers.items() if (one := by.training())}
        judged = [pid for pid, one in trainings.items() if one.phases_s.keys() & JUDGED]
        trained = [pid for pid in judged if self.trackers[pid].trains]  # others only evaluate
        pids = sorted(trained or judged or self._likely_trainers(trainings) or trainings)
        stated = {self.trackers[pid].rank: pid for pid in pids if pid in self.trackers}
        numbered = {number: pid for number, pid in stated.items() if number is not None}

        def rank(number: int, pid: int) -> Rank:
            # A process can hold a context on GPUs that it does not train on.
            cards = {one: self.usage.of("gpu", one) for one in self._gpus_of.get(pid, ())}
            address = max(cards, key=lambda one: cards[one].amounts.get("busy_s", 0), default=None)
            busy = self.usage.of("gpu", address).per_second("busy_s") if address else None
            has_saved = pid in self._saving.by["trainer"]
            return Rank(
                number=number,
                pid=pid,
                training=trainings.get(pid),
                own=self.usage.use("trainer", pid),
                workers=self._use_of_workers(pid, trainings.get(pid), workers),
                saving=self._saving.use("trainer", pid) if has_saved else None,
                gpu_address=address,
                gpu_idle_fraction=None if busy is None else 1 - busy,
            )

        pairs = sorted(numbered.items()) if len(numbered) == len(pids) else enumerate(pids)
        return tuple(rank(number, pid) for number, pid in pairs)

    def _likely_trainers(self, reported: Collection[int]) -> list[int]:
        """Those with a loader, a GPU or workers, else the root; less any that came and went."""
        seen = self.usage.by["trainer"]
        signs = reported, self._gpus_of, self.usage.by["workers-of"], seen
        pids = next(filter(None, ([pid for pid in seen if pid in sign] for sign in signs)), [])
        lives_s = {pid: seen[pid].elapsed_s for pid in pids}
        return [pid for pid in pids if lives_s[pid] >= fmean(lives_s.values()) / 2]

    def _use_of_workers(
        self, pid: int, training: Training | None, workers: Sequence[Worker]
    ) -> Use:
        other = training.evaluation_loader if training and training.loader.workers == 0 else None
        if other and other.workers:  # they are all the evaluation's
            return Use()
        uses = [worker.use for worker in workers if worker.rank_pid == pid and worker.use.alive_s]
        paces = [(use.cpu_s + use.blocked_s) / use.alive_s for use in uses]
        min_pace = _DORMANT_FRACTION * max(paces, default=0)
        dormant = [use for use, pace in zip(uses, paces, strict=True) if pace < min_pace]
        total = self.usage.use("workers-of", pid)
        return replace(
            total,
            alive_s=total.alive_s - sum(use.alive_s for use in dormant),
            asleep_s=max(0, total.asleep_s - sum(use.asleep_s for use in dormant)),
        )

    def _lockstep_wait_s(self, ranks: Sequence[Rank]) -> float | None:
        """Only of the ranks of one job: each has its own number, and all have come as far."""
        trackers = [tracker for tracker in self.trackers.values() if tracker.trains]
        numbers = {tracker.rank for tracker in trackers} - {None}
        steps = [rank.training.batches for rank in ranks if rank.training]
        if not 1 < len(ranks) == len(trackers) == len(numbers) == len(steps):
            return None
        return self._lockstep.wait_s() if min(steps) >= _IN_STEP_FRACTION * max(steps) else None
