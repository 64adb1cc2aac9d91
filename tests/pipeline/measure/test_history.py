import pytest

from benchmarks.rigs.long_job import WAIT_FRACTION, simulate
from iopath_bench.core.record_files import encode_record, load_record
from iopath_bench.pipeline.measure import history
from iopath_bench.system.record.timeline import GpuSample, Span


def test_thinning_keeps_the_whole_span_and_the_mean():
    kept = history.History()
    for tick in range(20_001):
        gauges = dict.fromkeys(("sm_activity_fraction", "power_w", "sm_clock_hz"))
        kept.add([GpuSample(time_s=tick, utilization_fraction=tick % 4 == 0, **gauges)])
    first, *points = kept.timeline().gpu
    assert (first.time_s, points[-1].time_s) == (0, 20_000)
    assert 512 <= len(points) <= 1024
    assert [point.utilization_fraction for point in points] == pytest.approx([0.25] * len(points))
    assert points[5].power_w is None


def test_a_long_stall_in_the_middle_is_kept():
    kept = history.History()
    for n in range(60_000):
        took_s = 0.9 if n == 30_000 else 0.1
        kept.add_span(Span(pid=1, kind="wait", phase="steady", start_s=n, end_s=n + took_s))
    starts = [span.start_s for span in kept.timeline().spans]
    assert len(starts) == 22_000
    assert {0, 30_000, 59_999} <= set(starts)


def test_a_long_jobs_record_stops_growing(tmp_path, monkeypatch):
    for limit in ("_MAX_POINTS", "_SPANS_AT_EACH_END", "_LONGEST_SPANS"):
        monkeypatch.setattr(history, limit, 64)
    records = [simulate(seconds, ranks=8, disks=2) for seconds in (600, 1200)]
    short, long = map(encode_record, records)
    assert len(long) < 1.05 * len(short)
    (tmp_path / "long.json").write_bytes(long)
    feed = load_record(tmp_path / "long.json").feed
    assert feed == records[1].feed
    assert feed.starved_fraction == pytest.approx(WAIT_FRACTION, abs=0.01)
    assert feed.delivered_samples_per_s == pytest.approx(8 * 5 * 256, rel=0.01)
