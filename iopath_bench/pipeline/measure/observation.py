"""Everything that was seen of a job, from readings and the probe's reports. It reads nothing."""

from collections import Counter

from msgspec.structs import replace

from iopath_bench.pipeline.measure.history import History
from iopath_bench.pipeline.measure.inbox import Report
from iopath_bench.pipeline.measure.ledger import Ledger
from iopath_bench.pipeline.measure.reader import Reading
from iopath_bench.pipeline.measure.stint import Stint
from iopath_bench.pipeline.measure.tally import MAX_PROCESSES
from iopath_bench.pipeline.record.feed import Evidence
from iopath_bench.pipeline.record.job import BlindSpot, JobFeed
from iopath_bench.system.record.timeline import DiskSample, HostSample, ProgressSample
from iopath_bench.system.sampling.loader_workers import LoaderWorkers
from iopath_bench.system.sampling.processes import Usage


class Observation:
    def __init__(self, clock_origin_s: float) -> None:
        self.history = History()
        self._origin_ns = self._stint_began_ns = round(clock_origin_s * 1e9)
        self._stint, self._best_earlier = Stint(), Stint()
        self._usage, self._workers = Usage(), LoaderWorkers()
        self._host: Counter[str] = Counter()
        self._disks: dict[str, DiskSample] = {}
        self._has_ended = False
        self._blind_spots: dict[BlindSpot, None] = {}

    @property
    def trainers(self) -> dict[int, str | None]:
        return {pid: ledger.gpu_uuid for pid, ledger in self._stint.ledgers.items()}

    def hear(self, pid: int, report: Report) -> None:
        self._blind_spots |= dict.fromkeys(report.blind_spots)
        ledgers = self._stint.ledgers
        if pid not in ledgers:
            if not report.loaders or len(ledgers) >= MAX_PROCESSES:
                return
            if self._has_ended:
                self._begin_stint()
            add_span = self.history.add_span
            self._stint.ledgers[pid] = Ledger(pid, self._stint_began_ns, self._origin_ns, add_span)
        self._stint.hear(pid, report)

    def _begin_stint(self) -> None:
        """A script that trains twice is not a job of two ranks."""
        self._blind_spots["other-runs"] = None
        self._stint_began_ns = max(ledger.until_ns for ledger in self._stint.ledgers.values())
        self._best_earlier, self._stint = self._chosen(), Stint()
        self._has_ended = False

    def _chosen(self) -> Stint:
        return max(self._stint, self._best_earlier, key=lambda stint: stint.weight)

    def take(self, reading: Reading) -> None:
        alive = {process.pid for process in reading.processes}
        self._has_ended = bool(self._stint.ledgers) and alive.isdisjoint(self._stint.ledgers)
        started_before = self._workers.started
        self._workers.update([one for one in reading.processes if one.pid in reading.workers])
        if reading.elapsed_s:  # the first covers all of a process's life before it was watched
            self._usage.add(reading.processes)
            self._host.update(reading.host)
            reading.host |= self._worker_counts(reading.elapsed_s, started_before)
            self._stint.take(reading, self._disks)
            self._stint.fewest_worker_cpus = (
                self._workers.fewest_cpus or self._stint.fewest_worker_cpus
            )
        self._disks = {disk.name: disk for disk in reading.disks}
        progress = (
            ProgressSample(
                time_s=reading.time_s,
                pid=pid,
                samples=ledger.all_samples,
                wait_s=round(ledger.all_wait_s, 6),
            )
            for pid, ledger in self._stint.ledgers.items()
            if pid in alive
        )
        self.history.add([reading.node, *reading.disks, *reading.gpus, *progress])
        if reading.processes:
            self.history.add([self._host_sample(reading.time_s)])

    def _worker_counts(self, elapsed_s: float, started_before: int) -> dict[str, float]:
        workers = self._workers
        return {
            "workers_started": workers.started - started_before,
            "busy_threads_s": elapsed_s * (workers.most_busy_threads or 0),
        }

    def _host_sample(self, time_s: float) -> HostSample:
        totals = {name: round(total, 3) for name, total in self._host.items()}
        return replace(
            self._usage.sample(time_s),
            busy_cpu_s=totals.get("busy_s"),
            stolen_cpu_s=totals.get("stolen_s"),
            throttled_s=totals.get("throttled_s"),
            workers_started=self._workers.started,
            busy_worker_threads=self._workers.most_busy_threads,
            fewest_worker_cpus=self._workers.fewest_cpus,
        )

    def files(self) -> list[str]:
        """The latest that the job waited to read."""
        return self._chosen().tally.files()

    def fill_in(self, feed: JobFeed) -> JobFeed:
        stint = self._chosen()
        tally, ranks = stint.tally, stint.ranks()
        host, elapsed_s = tally.of("host"), tally.elapsed_s
        if not elapsed_s:
            return replace(feed, ranks=ranks, blind_spots=list(self._blind_spots))

        def mean(total: float | None) -> float | None:
            return None if total is None else total / elapsed_s

        use, busy_s = tally.use("job"), host.get("busy_s")
        blind_spots = list(self._blind_spots)
        evaluating = stint.evaluating
        if any(stint.is_shared(rank.gpu_address) for rank in ranks):
            blind_spots.append("shared-gpu")
        return replace(
            feed,
            judged_s=elapsed_s,
            use=use,
            throttled_s=host.get("throttled_s"),
            evidence=Evidence(
                job_cores=mean(use.cpu_s),
                other_cores=mean(None if busy_s is None else max(0, busy_s - use.cpu_s)),
                stolen_cores=mean(host.get("stolen_s")),
                run_queue_cores=mean(use.run_queue_s),
                busy_worker_threads=mean(host["busy_threads_s"]),
                fewest_worker_cpus=stint.fewest_worker_cpus,
                workers_started=round(host["workers_started"]),
            ),
            ranks=ranks,
            workers=stint.workers(),
            disks=tally.disks(),
            blind_spots=blind_spots,
            lockstep_wait_s=stint.lockstep_wait_s(ranks),
            evaluation_cores=(
                evaluating.use("job").cpu_s / evaluating.elapsed_s if evaluating.elapsed_s else None
            ),
        )
