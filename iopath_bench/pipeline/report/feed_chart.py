"""The steps and the GPU's activity during the delivered trial, on one time axis."""

from collections.abc import Iterator
from itertools import accumulate

from iopath_bench.core import units
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.report import columns
from iopath_bench.report.view import Block, Series, TimeChart
from iopath_bench.system.record.timeline import Timeline

_GPU_SERIES = (
    ("GPU busy", "utilization_fraction", "gpu_utilization_fraction"),
    ("SMs active", "sm_activity_fraction", "sm_activity_fraction"),
)


def time_chart(feed: Feed, timeline: Timeline | None) -> Iterator[Block]:
    delivered, ceiling = feed.trial("delivered"), feed.trial("ceiling")
    if not (delivered and ceiling and ceiling.samples_per_s and timeline):
        return
    window = delivered.start_s, delivered.end_s
    span_s = delivered.end_s - delivered.start_s
    times_s = [delivered.start_s, *(step.time_s for step in delivered.steps)]
    totals = accumulate((step.samples for step in delivered.steps), initial=0)
    rates = columns.rates(*window, zip(times_s, totals, strict=True))
    shares = [rate * feed.rank_count / ceiling.samples_per_s for rate in rates]
    share = units.percent(delivered.samples_per_s / ceiling.samples_per_s)
    series = [Series("samples/s", shares, f"{share} of the ceiling")]
    for label, sample_field, mean_field in _GPU_SERIES:
        mean, at_ceiling = (getattr(trial.evidence, mean_field) for trial in (delivered, ceiling))
        if mean is not None and at_ceiling is not None:
            points = ((sample.time_s, getattr(sample, sample_field)) for sample in timeline.gpu)
            means = columns.means(*window, points)
            summary = f"{units.percent(mean)}; {units.percent(at_ceiling)} at the ceiling"
            series.append(Series(label, means, summary))
    yield TimeChart(f"while fed, over {units.duration(span_s)}", series, span_s)
