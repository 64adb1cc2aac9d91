"""A job's progress, its GPUs, its cores and its reads, on one time axis."""

from collections.abc import Callable, Iterator, Sequence

from iopath_bench.core import units
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.report import columns
from iopath_bench.report.view import Series, TimeChart
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Timeline

_MIN_SAMPLES = 10


def job_chart(feed: JobFeed, timeline: Timeline | None, machine: Machine) -> Iterator[TimeChart]:
    if timeline is None or len(host := timeline.host) < _MIN_SAMPLES:
        return
    delivered = feed.trial("delivered")
    start_s, end_s = host[0].time_s, host[-1].time_s
    if delivered:
        start_s, end_s = delivered.start_s, delivered.end_s

    def rates(totals: columns.Points) -> list[float]:
        return columns.rates(start_s, end_s, totals)

    series = []
    own = [[one for one in timeline.progress if one.pid == rank.pid] for rank in feed.ranks]
    if any(own):
        samples = [rates((one.time_s, one.samples) for one in each) for each in own]
        waits = [rates((one.time_s, one.wait_s) for one in each) for each in own]
        series += [
            _scaled(
                "samples/s", [sum(column) for column in zip(*samples, strict=True)], units.number
            ),
            Series("in next()", [max(column) for column in zip(*waits, strict=True)], "0 to 100%"),
        ]
    addresses = {rank.gpu_address for rank in feed.ranks}
    if gpus := [one for one in timeline.gpu if one.address in addresses]:
        busy = columns.means(
            start_s, end_s, ((one.time_s, one.utilization_fraction) for one in gpus)
        )
        series.append(Series("GPU busy", columns.looking_back(busy), "0 to 100%"))
    cores = rates((one.time_s, one.job_cpu_s) for one in host)
    series.append(_scaled("cores", cores, units.number, machine.usable_cores))
    if any(reads := rates((one.time_s, one.job_storage_bytes) for one in host)):
        series.append(_scaled("disk reads", reads, units.bandwidth))
    title = "while fed" if delivered else "all phases"
    yield TimeChart(f"{title}, over {units.duration(end_s - start_s)}", series, end_s - start_s)


def _scaled(
    label: str, values: Sequence[float], say: Callable[[float], str], top: float | None = None
) -> Series:
    top = top or max(values)
    return Series(label, [value / top if top else 0 for value in values], f"0 to {say(top)}")
