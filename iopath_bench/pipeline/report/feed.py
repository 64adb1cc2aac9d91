"""The view of a `saturate` run."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pcie.report.links import link_summary
from iopath_bench.pipeline.record.feed import Feed, FeedVerdict, StageName
from iopath_bench.pipeline.report.feed_chart import time_chart
from iopath_bench.pipeline.report.fixes import cause_rows, fixes_view, needs_rows
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Bar, Bars, Block, Facts, Headline, Table
from iopath_bench.storage.record import rates_in_words
from iopath_bench.storage.report.volume import disk_summary

_LIMITING_STAGE: dict[str, StageName] = {
    "storage": "storage",
    "cpu": "decode",
    "workers": "decode",
    "transfer": "copy",
}
_LABELS = {"pass": "FED", "warn": "STARVED", "fail": "STARVED", "unknown": "UNKNOWN"}
_DEMAND = {"gpu": "GPU demand", "cpu": "CPU demand", "emulated": "demand, emulated"}
_NOUNS = {"images": "image", "tokens": "token shard", "volumes": "volume"}
_FULL_SCALE_IN_CEILINGS = 2.5


def record_view(record: Record) -> Iterator[Block]:
    feed, verdict = record.feed, find(record, "feed.starvation")
    if record.command == "watch" or not (feed is None or isinstance(feed, Feed)):
        from iopath_bench.pipeline.report import job, node

        yield from (job if feed else node).record_view(record)
        return
    if feed and verdict:
        yield Headline(verdict.status, _LABELS[verdict.status], verdict.message)
        if rows := list(_verdict_rows(record, feed)):
            yield Facts(rows)
    else:
        yield unfinished_headline(record)
    if feed:
        yield from measurements_view(record, feed)
        yield Facts(list(_setup_rows(record, feed)))
    yield from findings_view(record, already_shown=("feed.starvation", "feed.cause"))


def measurements_view(record: Record, feed: Feed) -> Iterator[Block]:
    if feed.trials:
        yield _stage_bars(feed)
    yield from fixes_view(feed)
    yield from _rank_bars(feed)
    if feed.supplies:
        yield _supply_table(feed)
    yield from time_chart(feed, record.timeline)


def _verdict_rows(record: Record, feed: Feed) -> Iterator[tuple[str, str]]:
    yield from cause_rows(record, feed)
    if (verdict := find(record, "feed.starvation")) and verdict.fix:
        yield "Next", verdict.fix
    if feed.consumer == "cpu":
        yield "No GPU", "the model trained on the CPU. For a GPU's verdict, add --emulate h100."


def _stage_bars(feed: Feed) -> Bars:
    size = units.size(feed.sample_bytes)
    labels = {
        "storage": ", ".join(filter(None, ("storage", _cache_state(feed), size))),
        "decode": f"decode, {units.count(feed.workers * feed.rank_count, 'worker')}",
        "copy": "copy to GPU",
    }
    limit = _LIMITING_STAGE.get(feed.bottleneck.partition("-")[0])
    bars = [
        Bar(labels[stage.name], stage.samples_per_s, "← limit", "fail")
        if stage.name == limit
        else Bar(labels[stage.name], stage.samples_per_s, _bandwidth(stage.bytes_per_s))
        for stage in feed.stages
    ]
    first = feed.first_epoch_samples_per_s
    return beside_demand(feed, bars, [Bar("delivered, first epoch", first)] if first else [])


def _cache_state(feed: Feed) -> str | None:
    if feed.storage_is_untested:
        return None
    return "maybe cached" if feed.cache == "cold" and feed.cold_reads == "unknown" else feed.cache


def beside_demand(feed: FeedVerdict, stages: list[Bar], others: list[Bar]) -> Bars:
    interval = trial.interval if (trial := feed.trial("delivered")) else None
    spread = f"{units.number(interval.low)} to {units.number(interval.high)}" if interval else ""
    bars = [
        *stages,
        Bar(_DEMAND[feed.consumer], feed.ceiling_samples_per_s),
        Bar("delivered", feed.delivered_samples_per_s, spread),
        *others,
    ]
    largest = max(bar.value or 0 for bar in bars)
    full_scale = min(largest, _FULL_SCALE_IN_CEILINGS * (feed.ceiling_samples_per_s or largest))
    return Bars("stage", "samples/s", bars, full_scale, feed.ceiling_samples_per_s)


def _rank_bars(feed: Feed) -> Iterator[Bars]:
    delivered = feed.trial("delivered")
    if rates := delivered.rank_samples_per_s if delivered else ():
        slowest, each = rates.index(min(rates)), feed.rank_count // feed.node_count
        bars = [
            Bar(
                f"{rank}, node {rank // each}" if feed.node_count > 1 else str(rank),
                rate,
                "← slowest" if rank == slowest else "",
            )
            for rank, rate in enumerate(rates)
        ]
        yield Bars("rank", "samples/s", bars, max(rates))


def _bandwidth(bytes_per_s: float | None) -> str:
    return units.bandwidth(bytes_per_s) if bytes_per_s else ""


def _supply_table(feed: Feed) -> Table:
    rows = [
        [
            one.accelerator,
            units.number(one.demand_samples_per_s),
            units.percent(one.supplied_fraction),
        ]
        for one in feed.supplies
    ]
    return Table(["accelerator", "demand", "this node supplies (estimate)"], rows)


def _setup_rows(record: Record, feed: Feed) -> Iterator[tuple[str, str]]:
    yield from needs_rows(feed)
    yield "Data", _data_summary(record, feed)
    yield "Disk", disk_summary(record)
    yield "fio", rates_in_words(record.storage) or "not measured"
    if feed.consumer == "gpu" and feed.device:
        link = next((link for link in record.links if link.address == feed.gpu_address), None)
        yield "GPU", f"{feed.device} ({link_summary(link)})"
    if feed.demand_source:
        yield "Demand", f"emulated; {feed.demand_source}"
    framework = " ".join(filter(None, (feed.framework, feed.framework_version)))
    parts = (framework, f"{feed.loader} loader", f"batch {feed.batch_size}", feed.precision)
    yield "Job", ", ".join(filter(None, parts))


def _data_summary(record: Record, feed: Feed) -> str:
    dataset = feed.dataset
    noun = _NOUNS[dataset.kind]
    amount = units.count(dataset.file_count, f"generated {noun}" if dataset.generated else noun)
    text = f"{'' if dataset.fully_listed else 'over '}{amount} in {dataset.path}"
    if dataset.ignored_count:
        text += f"; {units.count(dataset.ignored_count, 'other file')} ignored"
    if count := dataset.left_out.label_file_count:
        text += f"; {units.count(count, 'mask or label file')} left out"
    cold_reads = find(record, "feed.cold-reads")
    if cold_reads and cold_reads.status == "pass" and feed.cache == "cold":
        return f"{text}; {cold_reads.message.removesuffix('.')}"
    return text
