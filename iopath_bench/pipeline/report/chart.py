"""A run's progress, its GPUs, its cores and its reads, on one time axis."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.feed import Feed, Trial
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.report import columns
from iopath_bench.report.view import Series, TimeChart
from iopath_bench.system.record.timeline import GpuSample

_MIN_HOST_SAMPLES = 10
_GPU_SERIES = (
    ("GPU busy", "utilization_fraction", "gpu_utilization_fraction"),
    ("SMs active", "sm_activity_fraction", "sm_activity_fraction"),
)


def time_chart(record: Record, feed: Feed | JobFeed) -> Iterator[TimeChart]:
    """Over the delivered trial, or else over all that was watched."""
    timeline, delivered, ceiling = record.timeline, feed.trial("delivered"), feed.trial("ceiling")
    host = timeline.host if timeline and len(timeline.host) >= _MIN_HOST_SAMPLES else []
    if not (timeline and record.machine and (delivered or (host and feed.starved_is_estimate))):
        return
    start_s = delivered.start_s if delivered else host[0].time_s
    end_s = delivered.end_s if delivered else host[-1].time_s
    rates, series = partial(columns.rates, start_s, end_s), []
    ranks = feed.ranks if isinstance(feed, JobFeed) else ()
    progress = [[one for one in timeline.progress if one.pid == rank.pid] for rank in ranks]

    def of_each_rank(field: str) -> Iterator[tuple[float, ...]]:
        each = (rates((one.time_s, getattr(one, field)) for one in own) for own in progress)
        return zip(*each, strict=True)

    if delivered and ceiling and ceiling.samples_per_s:
        times_s = [start_s, *(step.time_s for step in delivered.steps)]
        totals = accumulate((step.samples * feed.rank_count for step in delivered.steps), initial=0)
        shares = [rate / ceiling.samples_per_s for rate in rates(zip(times_s, totals, strict=True))]
        share = units.percent(delivered.samples_per_s / ceiling.samples_per_s)
        series.append(Series("samples/s", shares, f"{share} of the ceiling"))
    elif any(progress):
        series.append(_scaled("samples/s", list(map(sum, of_each_rank("samples"))), units.number))
    if any(progress):
        series.append(Series("in next()", list(map(max, of_each_rank("wait_s"))), "0 to 100%"))
    addresses = {rank.gpu_address for rank in ranks}
    gpus = [one for one in timeline.gpu if isinstance(feed, Feed) or one.address in addresses]
    series += _gpu_series(gpus, (start_s, end_s), (delivered, ceiling))
    if host:
        cores = rates((one.time_s, one.job_cpu_s) for one in host)
        series.append(_scaled("cores", cores, units.number, record.machine.usable_cores))
    if any(reads := rates((one.time_s, one.job_storage_bytes) for one in host)):
        series.append(_scaled("disk reads", reads, units.bandwidth))
    span = "with the real loader" if delivered else "all phases"
    yield TimeChart(f"{span}, over {units.duration(end_s - start_s)}", series, end_s - start_s)


def _gpu_series(
    gpus: list[GpuSample], window: tuple[float, float], trials: tuple[Trial | None, Trial | None]
) -> Iterator[Series]:
    for label, sample_field, mean_field in _GPU_SERIES:
        points = ((one.time_s, getattr(one, sample_field)) for one in gpus)
        fractions = columns.looking_back(columns.means(*window, points))
        fed, at_best = (getattr(one.evidence, mean_field) if one else None for one in trials)
        if fed is not None and at_best is not None:
            summary = f"{units.percent(fed)}; {units.percent(at_best)} at the ceiling"
            yield Series(label, fractions, summary)
        elif fractions[0] is not None:
            yield Series(label, fractions, "0 to 100%")


def _scaled(
    label: str, values: Sequence[float], say: Callable[[float], str], top: float | None = None
) -> Series:
    top = top or max(values)
    return Series(label, [value / top if top else 0 for value in values], f"0 to {say(top)}")
