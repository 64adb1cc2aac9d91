"""A record's time series as pandas frames."""

from collections.abc import Sequence

import msgspec
import pandas as pd

from iopath_bench.pipeline.record.feed import FeedVerdict
from iopath_bench.system.record import timeline as series
from iopath_bench.system.record.timeline import Step


def frames_of(
    timeline: series.Timeline | None, feed: FeedVerdict | None
) -> dict[str, pd.DataFrame]:
    """One that was not measured has its columns, and no rows."""
    timeline = timeline or series.Timeline(host=[], gpu=[])
    trials = feed.trials if feed else ()
    steps = _frame([step for trial in trials for step in trial.steps], Step).assign(
        trial=[trial.name for trial in trials for _ in trial.steps],
        fix=pd.Series([trial.fix for trial in trials for _ in trial.steps], dtype=object),
    )
    return {
        "host": _frame(timeline.host, series.HostSample),
        "gpu": _frame(timeline.gpu, series.GpuSample),
        "node": _frame(timeline.node, series.NodeSample),
        "disks": _frame(timeline.disks, series.DiskSample),
        "progress": _frame(timeline.progress, series.ProgressSample),
        "spans": _frame(timeline.spans, series.Span),
        "steps": steps,
    }


def _frame(rows: Sequence[msgspec.Struct], shape: type[msgspec.Struct]) -> pd.DataFrame:
    columns = [field.encode_name for field in msgspec.structs.fields(shape)]
    frame = pd.DataFrame(map(msgspec.structs.astuple, rows), columns=columns)
    never_measured = [name for name in frame if frame[name].isna().all()]
    return frame.astype(dict.fromkeys(never_measured, float))  # NaN, so that sums still work
