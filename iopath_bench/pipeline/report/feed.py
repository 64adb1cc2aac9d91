"""The view of a `saturate` or `watch` run: the answer first, and then what it rests on."""

from collections.abc import Iterator, Sequence

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.report.links import link_summary
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.pipeline.report.chart import time_chart
from iopath_bench.pipeline.report.fixes import cause_rows, fixes_view, needs_rows
from iopath_bench.pipeline.report.node import node_view
from iopath_bench.pipeline.report.tables import detail_tables, stage_bars
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Block, Facts, Headline
from iopath_bench.storage.record import rates_in_words
from iopath_bench.storage.report.volume import disk_summary

_LABELS = {"pass": "FED", "warn": "STARVED", "fail": "STARVED", "unknown": "UNKNOWN"}
_SLOWS_A_FED_JOB = (
    *("job.checkpoints", "job.evaluation", "job.between-epochs"),
    *("job.host-syncs", "job.gpu-idle"),
)


def record_view(record: Record) -> Iterator[Block]:
    feed, verdict = record.feed, find(record, "feed.starvation")
    if feed is None and record.command == "watch":
        yield from node_view(record)
        return
    if feed and verdict and (feed.starved_is_estimate or feed.starved_fraction is not None):
        yield _headline(record, feed, verdict)
        if rows := list(_next_steps(record, feed, verdict)):
            yield Facts(rows)
    else:
        yield unfinished_headline(record)
    findings = list(findings_view(record, already_shown=("feed.starvation", "feed.cause")))
    if feed:
        yield from measurements_view(record, feed, findings)
        yield Facts(list(_setup_rows(record, feed)))
    else:
        yield from findings


def measurements_view(
    record: Record, feed: Feed | JobFeed, findings: Sequence[Block] = ()
) -> Iterator[Block]:
    if feed.trials and not feed.starved_is_estimate:
        yield stage_bars(feed)
    yield from fixes_view(feed)
    yield from findings
    yield from detail_tables(feed)
    yield from time_chart(record, feed)


def _headline(record: Record, feed: Feed | JobFeed, verdict: Finding) -> Headline:
    if not feed.starved_is_estimate:
        return Headline(verdict.status, _LABELS[verdict.status], verdict.message)
    text = f"{feed.name}: {verdict.message}"
    is_slowed = any(one.id in _SLOWS_A_FED_JOB and not one.advisory for one in record.findings)
    if verdict.status == "pass" and is_slowed:
        return Headline("warn", "SLOWED", text)
    return Headline(verdict.status, _LABELS[verdict.status], text)


def _next_steps(
    record: Record, feed: Feed | JobFeed, verdict: Finding
) -> Iterator[tuple[str, str]]:
    yield from cause_rows(record, feed)
    if verdict.fix:
        yield "Next", verdict.fix
    if isinstance(feed, Feed) and feed.consumer == "cpu":
        yield "No GPU", "the model trained on the CPU. For a GPU's verdict, add --emulate h100."


def _setup_rows(record: Record, feed: Feed | JobFeed) -> Iterator[tuple[str, str]]:
    own = feed if isinstance(feed, Feed) else None
    if own:
        yield from needs_rows(own)
        yield "Data", _data_summary(record, own)
    if own or record.volume:
        yield "Disk", disk_summary(record)
    if own or record.storage:
        yield "fio", rates_in_words(record.storage) or "not measured"
    device = own.device if own else feed.gpu_address
    if feed.consumer == "gpu" and device:
        link = next((link for link in record.links if link.address == feed.gpu_address), None)
        yield "GPU", f"{device} ({link_summary(link)})"
    if feed.demand_source:
        yield "Demand", f"emulated; {feed.demand_source}"
    if isinstance(feed, JobFeed):
        yield from _job_rows(record, feed)
    else:
        framework = " ".join(filter(None, (feed.framework, feed.framework_version)))
        parts = (framework, f"{feed.loader} loader", f"batch {feed.batch_size}", feed.precision)
        yield "Job", ", ".join(filter(None, parts))


def _data_summary(record: Record, feed: Feed) -> str:
    dataset = feed.dataset
    amount = units.count(dataset.file_count, "generated " * dataset.generated + dataset.file_noun)
    parts = [f"{'' if dataset.fully_listed else 'over '}{amount} in {dataset.path}"]
    if dataset.ignored_count:
        parts.append(f"{units.count(dataset.ignored_count, 'other file')} ignored")
    if count := dataset.left_out.label_file_count:
        parts.append(f"{units.count(count, 'mask or label file')} left out")
    cold_reads = find(record, "feed.cold-reads")
    if cold_reads and cold_reads.status == "pass" and feed.cache == "cold":
        parts.append(cold_reads.message.removesuffix("."))
    return "; ".join(parts)


def _job_rows(record: Record, job: JobFeed) -> Iterator[tuple[str, str]]:
    for stage in job.stages:
        if stage.bytes_per_s and not stage.samples_per_s:
            rate = units.bandwidth(stage.bytes_per_s)
            yield "Reads", f"{rate}, timed alone. The bytes read for each sample are unknown."
    if job.ranks and (training := job.worst_rank.training):
        yield "Loader", _loader_summary(training.loader)
    if record.machine and (used := job.evidence.job_cores) is not None:
        text = (
            f"the job uses {used:.1f} of {units.count(record.machine.usable_cores, 'usable core')}"
        )
        if job.throttled_s:
            text += f"; its quota throttled it for {units.duration(job.throttled_s)}"
        yield "CPU", text
    yield "Method", _method(job)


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


def _method(job: JobFeed) -> str:
    if not job.starved_is_estimate:
        cache: str = job.cache or "left as it was"
        if cache == "cold" and job.cold_reads != "from-storage":
            cache = "evicted, but reads may still have been cached"
        return f"the demand is the step's rate on replayed batches. The page cache was {cache}."
    if not job.trainings:
        basis = "from outside only, so no step, wait or phase was seen"
    elif "shared-gpu" in job.blind_spots:
        basis = "from the time in next()"
    elif job.max_gpu_idle_fraction is not None:
        basis = "from the time in next() and the GPU's idle time"
    else:
        basis = "from the time in next(), as no GPU was seen in use"
    return f"an estimate, {basis}. `iopath saturate --workload` measures it."
