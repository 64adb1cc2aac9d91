"""The stages beside the demand, and the tables of ranks, phases and threads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

from iopath_bench.core import units
from iopath_bench.pipeline.record.feed import Feed, StageName, Supply
from iopath_bench.pipeline.record.job import JobFeed, Rank, Use
from iopath_bench.pipeline.report.node import disk_table
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Bar, Bars, Block, Table
from iopath_bench.system.record.timeline import Phase

_LIMITING_STAGE: dict[str, StageName] = {
    "storage": "storage",
    "cpu": "decode",
    "workers": "decode",
    "transfer": "copy",
}
_DEMAND = {"gpu": "GPU demand", "cpu": "CPU demand", "emulated": "demand, emulated"}
_FULL_SCALE_IN_CEILINGS = 2.5
_MAX_DISKS, _MIN_DISK_BYTES_PER_S = 4, 100_000


def stage_bars(feed: Feed | JobFeed) -> Bars:
    limit, bars = _LIMITING_STAGE.get(feed.bottleneck.partition("-")[0]), []
    for stage in feed.stages:
        if stage.bytes_per_s and not stage.samples_per_s:
            continue  # it cannot be drawn on this scale, and has a line of its own
        note = units.bandwidth(stage.bytes_per_s) if stage.bytes_per_s else ""
        bar = Bar(_stage_label(feed, stage.name), stage.samples_per_s, note)
        bars.append(replace(bar, note="← limit", status="fail") if stage.name == limit else bar)
    interval = trial.interval if (trial := feed.trial("delivered")) else None
    spread = f"{units.number(interval.low)} to {units.number(interval.high)}" if interval else ""
    bars.append(Bar(_DEMAND[feed.consumer], ceiling := feed.ceiling_samples_per_s))
    bars.append(Bar("delivered", feed.delivered_samples_per_s, spread))
    if first := feed.first_epoch_samples_per_s:
        bars.append(Bar("delivered, first epoch", first))
    largest = max(bar.value or 0 for bar in bars)
    full_scale = min(largest, _FULL_SCALE_IN_CEILINGS * (ceiling or largest))
    return Bars("stage", "samples/s", bars, full_scale, ceiling)


def _stage_label(feed: Feed | JobFeed, name: StageName) -> str:
    if name == "decode" and isinstance(feed, Feed):
        return f"decode, {units.count(feed.workers * feed.rank_count, 'worker')}"
    if name != "storage":
        return "copy to GPU" if name == "copy" else "loader alone"
    cache: str = feed.cache or "cold"  # if the page cache is left alone, the trial bypasses it
    if feed.cache == "cold" and feed.cold_reads == "unknown":
        cache = "maybe cached"
    is_timed = feed.trial("storage") and not feed.storage_is_untested
    size = units.size(feed.sample_bytes) if feed.sample_bytes else None
    return ", ".join(filter(None, ("storage", cache if is_timed else None, size)))


def detail_tables(feed: Feed | JobFeed) -> Iterator[Block]:
    has_rank_table = isinstance(feed, JobFeed) and feed.was_sampled and feed.node_count == 1
    if feed.rank_samples_per_s and not has_rank_table:
        yield _rank_bars(feed.rank_samples_per_s, feed.node_count)
    if isinstance(feed, Feed) and feed.supplies:
        header = ["accelerator", "demand", "this node supplies (estimate)"]
        yield Table(header, list(map(_supply_row, feed.supplies)))
    if isinstance(feed, JobFeed) and feed.was_sampled:
        yield from _phase_table(feed)
        yield from _rank_table(feed)
        yield _thread_table(feed)
        disks = [one for one in feed.disks if one.read_bytes_per_s >= _MIN_DISK_BYTES_PER_S]
        yield from disk_table(disks[:_MAX_DISKS])


def _rank_bars(rates: Sequence[float], node_count: int) -> Bars:
    slowest, each, bars = rates.index(min(rates)), len(rates) // node_count, []
    is_uneven = units.number(min(rates)) != units.number(max(rates))
    for rank, rate in enumerate(rates):
        label = f"{rank}, node {rank // each}" if node_count > 1 else str(rank)
        bars.append(Bar(label, rate, "← slowest" if rank == slowest and is_uneven else ""))
    return Bars("rank", "samples/s", bars, max(rates))


def _supply_row(supply: Supply) -> list[str]:
    demand, share = supply.demand_samples_per_s, supply.supplied_fraction
    return [supply.accelerator, units.number(demand), units.percent(share)]


def _phase_table(job: JobFeed) -> Iterator[Table]:
    def paused_s(rank: Rank) -> float:
        return rank.training.running_s - rank.training.judged_s if rank.training else 0

    # Of a job that is fed, the rank that saves and evaluates has the most to show.
    rank = max(job.ranks, key=paused_s) if job.bottleneck == "none" else job.worst_rank
    if (training := rank.training) is None or not job.starved_is_estimate:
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
    yield Table([_of_rank("phase", job, rank), "count", "time", "share", "in next()"], rows)


def _rank_table(job: JobFeed) -> Iterator[Table]:
    def row(rank: Rank) -> list[str]:
        rate = rank.training.samples_per_s if rank.training else None
        wait = rank.training.wait_fraction if rank.training else None
        fractions = (wait, rank.gpu_idle_fraction, rank.starved_fraction)
        shares = (or_dash(units.percent, fraction) for fraction in fractions)
        return [str(rank.number), str(rank.pid), or_dash(units.number, rate), *shares]

    if len(job.ranks) > 1 or job.ranks[0].gpu_address:
        rows = list(map(row, job.ranks))
        if (lost := job.starved_fraction or 0) > (job.worst_rank.starved_fraction or 0):
            rows.append(["waiting for each other", "", "", "", "", units.percent(lost)])
        yield Table(["rank", "process", "samples/s", "in next()", "GPU idle", "lost"], rows)


def _thread_table(job: JobFeed) -> Table:
    def row(label: str, use: Use) -> list[str]:
        times_s = (use.cpu_s, use.run_queue_s, use.blocked_s)
        threads = (or_dash(lambda s: f"{s / job.judged_s:.2f}", one) for one in times_s)
        return [label, *threads, or_dash(units.percent, use.asleep_fraction)]

    rank = job.worst_rank
    rows = [row("training process", rank.own)]
    if alive_s := rank.workers.alive_s:
        rows.append(row(units.count(max(1, round(alive_s / job.judged_s)), "worker"), rank.workers))
    title = _of_rank("threads", job, rank)
    return Table([title, "running", "wait for a core", "wait for files", "asleep"], rows)


def _of_rank(title: str, job: JobFeed, rank: Rank) -> str:
    return f"{title}, rank {rank.number}" if len(job.ranks) > 1 else title
