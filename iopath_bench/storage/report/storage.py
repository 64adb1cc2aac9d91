"""The view of a `storage` run."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Bar, Bars, Block, Facts, Headline, Table
from iopath_bench.storage.record import (
    AcceleratorsFed,
    CheckpointTimes,
    Latency,
    StorageEstimates,
    StorageResult,
    Sweep,
    rates_in_words,
)
from iopath_bench.storage.report.volume import volume_view

_PREFERRED_ACCELERATOR = "h100"


def record_view(record: Record) -> Iterator[Block]:
    swept = record.sweep.jobs if record.sweep else ()
    results = [result for result in record.storage if result.name not in swept]
    if record.complete:
        yield Headline(record.status, record.status.upper(), _headline(record, results))
    else:
        yield unfinished_headline(record)
    yield from findings_view(record)
    if results:
        yield results_table(results)
    if record.sweep:
        yield from _sweep_view(record.sweep, [one for one in record.storage if one.name in swept])
    if record.estimates:
        yield from _estimates_view(record.estimates, is_live=record.source is None)
    yield from volume_view(record, extra_rows=list(_method_rows(record.storage)))


def _headline(record: Record, results: list[StorageResult]) -> str:
    jobs = units.count(len(record.storage), "fio job")
    failed = [result for result in record.storage if result.error]
    if lacking := failed or [result for result in record.storage if not result.complete]:
        hosts = list(dict.fromkeys(result.host for result in lacking if result.host))
        where = f", on {units.series(hosts)}" if hosts else ""
        what = "failed" if failed else "cannot be judged from this output"
        return f"{len(lacking)} of {jobs} {what}{where}."
    if record.source is None and (summary := rates_in_words(results)):
        if find(record, "storage.in-memory"):
            return f"memory: {summary}."
        is_cached = any(result.from_memory for result in results)
        return f"{'at least partly from a cache: ' if is_cached else ''}{summary}."
    host_count = len({result.host for result in results if result.host})
    where = f", on {host_count} hosts" if host_count > 1 else ""
    is_partial = any(result.missing for result in results)
    return f"{jobs} {'read in part, with no failure shown' if is_partial else 'finished'}{where}."


def results_table(results: list[StorageResult]) -> Table:
    header = ["job", "speed", "IOPS", "p50", "p99", "p99.9", "varies"]
    rows = [row for result in results for row in _result_rows(result)]
    width = len(header) - all(result.variation_fraction is None for result in results)
    return Table(header[:width], [row[:width] for row in rows])


def _result_rows(result: StorageResult) -> Iterator[list[str]]:
    directions = [
        (label, speed, iops, latency)
        for label, speed, iops, latency in (
            ("read", result.read_bytes_per_s, result.read_iops, result.read_latency),
            ("write", result.write_bytes_per_s, result.write_iops, result.write_latency),
            ("both ways", result.mixed_bytes_per_s, result.mixed_iops, None),
        )
        if speed or iops
    ]
    if not (directions or result.sync_latency):
        state = "trim only" if result.complete else "failed" if result.error else "not shown"
        yield [result.label, state, *[""] * 5]
    for label, speed, iops, latency in directions:
        is_evident = len(directions) == 1 and (result.job_text or label in result.name)
        yield [
            result.label if is_evident else f"{result.label}, {label}",
            or_dash(units.bandwidth, speed),
            or_dash(units.number, iops),
            *_percentiles(latency or Latency()),
            or_dash(lambda share: f"±{units.percent(share)}", result.variation_fraction),
        ]
    if sync := result.sync_latency:
        has_only_a_mean = sync.mean_s and not (sync.p50_s or sync.p99_s or sync.p999_s)
        mean = f" (mean {units.duration(sync.mean_s or 0)})" if has_only_a_mean else ""
        yield [f"{result.label}, sync{mean}", "", "", *_percentiles(sync), ""]


def _percentiles(latency: Latency) -> list[str]:
    return [or_dash(units.duration, s) for s in (latency.p50_s, latency.p99_s, latency.p999_s)]


def _estimates_view(estimates: StorageEstimates, *, is_live: bool) -> Iterator[Block]:
    checkpoint = _checkpoint_text(estimates.checkpoint, is_live=is_live)
    if checkpoint and not is_live:
        yield Facts([("Estimates", _basis_text(estimates))])
    if estimates.accelerators_fed:
        yield _fed_table(estimates.accelerators_fed)
    if checkpoint:
        yield Facts([("Checkpoint", checkpoint)])


def _basis_text(estimates: StorageEstimates) -> str:
    times = estimates.checkpoint
    rates = [
        f"sequential {what} at {units.bandwidth(times.size_bytes / seconds)}"
        for what, seconds in (("reads", times.load_s), ("writes", times.parallel_save_s))
        if seconds
    ]
    where = f", on the slowest host, {estimates.host}" if estimates.host else ""
    return f"rest on {units.series(rates)}{where}."


def _sweep_view(sweep: Sweep, results: list[StorageResult]) -> Iterator[Block]:
    sizes = sweep.sizes
    text = (
        f"{sizes.path}: files of {units.size(sizes.mean_bytes)} on average (most from "
        f"{units.size(sizes.p10_bytes)} to {units.size(sizes.p90_bytes)})."
    )
    if sweep.files_per_s:
        who = "A cache gives" if any(one.from_memory for one in results) else "This storage reads"
        text += f" {who} up to {units.number(sweep.files_per_s)} of them a second."
    yield Facts([("Like", text)])
    by_file = all(result.pattern == "small-files" for result in results)
    bars = [
        Bar(
            units.count(result.threads, "reader") if result.threads else result.name,
            result.read_iops if by_file or not result.complete else result.bytes_per_s / 1e6,
            "← more do not help"
            if result.complete and result.threads == sweep.enough_readers
            else "",
        )
        for result in results
    ]
    yield Bars("", "files/s" if by_file else "MB/s", bars, max(bar.value or 0 for bar in bars))


def _fed_table(estimates: tuple[AcceleratorsFed, ...]) -> Table:
    """One accelerator for each workload; the record has the others."""
    chosen: dict[str, AcceleratorsFed] = {}
    for one in sorted(estimates, key=lambda one: one.accelerator != _PREFERRED_ACCELERATOR):
        chosen.setdefault(one.workload, one)
    rows = [
        [
            name,
            units.bandwidth(one.demand_bytes_per_s),
            units.bandwidth(one.supply_bytes_per_s),
            f"{one.count:,.1f} × {one.accelerator}",
        ]
        for name, one in chosen.items()
    ]
    return Table(["workload (estimate)", "each needs", "storage gives", "feeds"], rows)


def _checkpoint_text(times: CheckpointTimes, *, is_live: bool) -> str | None:
    steps = (
        ("to load", times.load_s),
        ("to save from one process", times.save_s),
        ("to save from several" if is_live else "to save", times.parallel_save_s),
    )
    parts = [f"{units.duration(seconds)} {what}" for what, seconds in steps if seconds]
    if not parts:
        return None
    advice = " Add --write to time saving." if is_live and parts[-1].endswith("load") else ""
    return f"{units.size(times.size_bytes)} would take about {units.series(parts)}.{advice}"


def _method_rows(results: list[StorageResult]) -> Iterator[tuple[str, str]]:
    first = next((result for result in results if result.complete and result.job_text), None)
    if first and first.file_count == 1:
        cache = "direct" if first.direct else "buffered, as direct I/O is refused here"
        queue = (first.threads or 1) * (first.depth or 1)
        yield (
            "fio",
            f"{first.fio_version}, {first.engine}, {cache}; {units.count(queue, 'request')} in "
            f"flight on a file of {units.size(first.file_bytes or 0)}",
        )
