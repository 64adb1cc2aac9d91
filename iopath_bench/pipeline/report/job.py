"""The view of a user's own job."""

from collections.abc import Iterator
from typing import get_args

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Rank, Use
from iopath_bench.pipeline.report.feed import beside_demand
from iopath_bench.pipeline.report.fixes import cause_rows, fixes_view
from iopath_bench.pipeline.report.job_chart import job_chart
from iopath_bench.pipeline.report.node import disk_table
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Bar, Block, Facts, Headline, Table
from iopath_bench.storage.report.volume import disk_summary
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Phase

_LABELS = {"pass": "FED", "warn": "STARVED", "fail": "STARVED", "unknown": "UNKNOWN"}
_OTHER_LOSSES = (
    *("job.checkpoints", "job.evaluation", "job.between-epochs"),
    *("job.host-syncs", "job.gpu-idle"),
)
_MAX_DISKS = 4
_NOTICEABLE_BYTES_PER_S = 100_000


def record_view(record: Record) -> Iterator[Block]:
    feed, machine, verdict = record.feed, record.machine, find(record, "feed.starvation")
    assert isinstance(feed, JobFeed)
    if verdict and (feed.starved_is_estimate or feed.starved_fraction is not None):
        yield _headline(record, feed, verdict)
        if rows := [*cause_rows(record, feed), *([("Next", verdict.fix)] if verdict.fix else [])]:
            yield Facts(rows)
    else:
        yield unfinished_headline(record)
    yield from findings_view(record, already_shown=("feed.starvation", "feed.cause"))
    if feed.ceiling_samples_per_s:
        names = {"decode": "loader alone", "copy": "copy to GPU"}
        stages = [
            Bar(names[one.name], one.samples_per_s) for one in feed.stages if one.samples_per_s
        ]
        yield beside_demand(feed, stages, [])
    yield from fixes_view(feed)
    if feed.ranks and feed.judged_s and machine:
        yield from _phase_table(feed)
        yield from _rank_table(feed)
        yield _thread_table(feed)
        disks = [one for one in feed.disks if one.read_bytes_per_s >= _NOTICEABLE_BYTES_PER_S]
        yield from disk_table(disks[:_MAX_DISKS])
        yield from job_chart(feed, record.timeline, machine)
    yield Facts(list(_setup_rows(record, feed, machine)))


def _headline(record: Record, feed: JobFeed, verdict: Finding) -> Headline:
    if not feed.starved_is_estimate:
        return Headline(verdict.status, _LABELS[verdict.status], verdict.message)
    text = f"{feed.name}: {verdict.message}"
    is_slowed = any(one.id in _OTHER_LOSSES and not one.advisory for one in record.findings)
    if verdict.status == "pass" and is_slowed:
        return Headline("warn", "SLOWED", text)
    return Headline(verdict.status, _LABELS[verdict.status], text)


def _most_paused_rank(feed: JobFeed) -> Rank:
    """Of a job that is fed, the rank that saves and evaluates has the most to show."""

    def paused_s(rank: Rank) -> float:
        return rank.training.running_s - rank.training.judged_s if rank.training else 0

    return max(feed.ranks, key=paused_s) if feed.bottleneck == "none" else feed.worst_rank


def _phase_table(feed: JobFeed) -> Iterator[Table]:
    rank = _most_paused_rank(feed)
    if (training := rank.training) is None or not feed.starved_is_estimate:
        return
    waits_s = {
        "steady": training.steady_wait_s,
        "epoch-boundary": training.boundary_wait_s,
        "evaluation": training.evaluation_wait_s,
    }
    counts = {
        "steady": units.count(training.batches, "step"),
        "epoch-boundary": f"{training.epoch_boundaries:,}",
        "checkpoint": f"{training.checkpoints:,}",
    }
    rows = [
        [
            phase.replace("epoch-", "epoch "),
            counts.get(phase, ""),
            units.duration(seconds),
            "" if phase == "start-up" else units.percent(seconds / training.running_s),
            units.percent(waits_s[phase] / seconds) if phase in waits_s else "",
        ]
        for phase in get_args(Phase)
        if (seconds := training.phases_s.get(phase))
    ]
    title = f"phase, rank {rank.number}" if len(feed.ranks) > 1 else "phase"
    yield Table([title, "count", "time", "share", "in next()"], rows)


def _rank_table(feed: JobFeed) -> Iterator[Table]:
    def row(rank: Rank) -> list[str]:
        rate = rank.training.samples_per_s if rank.training else None
        wait = rank.training.wait_fraction if rank.training else None
        shares = map(_share, (wait, rank.gpu_idle_fraction, rank.starved_fraction))
        return [str(rank.number), str(rank.pid), units.number(rate) if rate else "-", *shares]

    if len(feed.ranks) > 1 or feed.ranks[0].gpu_address:
        header = ["rank", "process", "samples/s", "in next()", "GPU idle", "lost"]
        rows = list(map(row, feed.ranks))
        if (feed.starved_fraction or 0) > (feed.worst_rank.starved_fraction or 0):
            rows.append(["waiting for each other", "", "", "", "", _share(feed.starved_fraction)])
        yield Table(header, rows)


def _thread_table(feed: JobFeed) -> Table:
    def row(label: str, use: Use) -> list[str]:
        times_s = (use.cpu_s, use.run_queue_s, use.blocked_s)
        threads = ("-" if one is None else f"{one / feed.judged_s:.2f}" for one in times_s)
        return [label, *threads, _share(use.asleep_fraction)]

    rank = feed.worst_rank
    rows = [row("training process", rank.own)]
    if rank.workers.alive_s:
        workers = max(1, round(rank.workers.alive_s / feed.judged_s))
        rows.append(row(units.count(workers, "worker"), rank.workers))
    title = f"threads, rank {rank.number}" if len(feed.ranks) > 1 else "threads"
    return Table([title, "running", "wait for a core", "wait for files", "asleep"], rows)


def _share(fraction: float | None) -> str:
    return "-" if fraction is None else units.percent(fraction)


def _setup_rows(
    record: Record, feed: JobFeed, machine: Machine | None
) -> Iterator[tuple[str, str]]:
    if feed.ranks and (training := feed.worst_rank.training):
        yield "Loader", _loader_summary(training.loader)
    if machine and (used := feed.evidence.job_cores) is not None:
        text = f"the job uses {used:.1f} of {units.count(machine.usable_cores, 'usable core')}"
        held = (
            f"; its quota held it for {units.duration(feed.throttled_s)}"
            if feed.throttled_s
            else ""
        )
        yield "CPU", text + held
    if record.volume:
        yield "Disk", disk_summary(record)
    if feed.demand_source:
        yield "Demand", f"emulated; {feed.demand_source}"
    yield "Method", _method(feed)


def _loader_summary(loader: JobLoader) -> str:
    noun = "parallel call" if loader.framework == "tensorflow" else "worker"
    parts = (
        loader.name,
        loader.batch_size and f"batch {loader.batch_size}",
        None if loader.workers is None else units.count(loader.workers, noun),
        loader.is_persistent and "persistent",
        loader.is_pinned and "pinned",
        loader.is_prefetched and "prefetched",
    )
    return ", ".join(str(part) for part in parts if part)


def _method(feed: JobFeed) -> str:
    if not feed.starved_is_estimate:
        return (
            "the demand is the step's rate on replayed batches. The page cache was left as it was."
        )
    has_gpu = any(rank.gpu_idle_fraction is not None for rank in feed.ranks)
    if not feed.trainings:
        basis = "from outside only, so no step, wait or phase was seen"
    elif "shared-gpu" in feed.blind_spots:
        basis = "from the time in next()"
    elif has_gpu:
        basis = "from the time in next(), weighed with the GPU's idleness"
    else:
        basis = "from the time in next(), as no GPU was seen in use"
    return f"an estimate, {basis}. `iopath saturate --workload` measures it."
