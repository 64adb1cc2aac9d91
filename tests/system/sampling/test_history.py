import pytest

from iopath_bench.system.record.timeline import DiskSample, GpuSample, Span
from iopath_bench.system.sampling import history


def test_downsampling_keeps_the_whole_span_and_the_mean():
    kept = history.History(1024)
    for tick in range(20_001):
        gauges = dict.fromkeys(("sm_activity_fraction", "power_w", "sm_clock_hz"))
        kept.add([GpuSample(time_s=tick, utilization_fraction=tick % 4 == 0, **gauges)])
    first, *points = kept.timeline().gpu
    assert (first.time_s, points[-1].time_s) == (0, 20_000)
    assert 512 <= len(points) <= 1024
    assert [point.utilization_fraction for point in points] == pytest.approx([0.25] * len(points))
    assert points[5].power_w is None


def test_a_long_stall_in_the_middle_is_kept():
    kept = history.History(1024)
    for n in range(60_000):
        took_s = 0.9 if n == 30_000 else 0.1
        kept.add_span(Span(pid=1, kind="wait", phase="steady", start_s=n, end_s=n + took_s))
    starts = [span.start_s for span in kept.timeline().spans]
    assert len(starts) == 22_000
    assert {0, 30_000, 59_999} <= set(starts)


def test_the_datas_drives_are_kept_beside_the_busiest_disks():
    kept = history.History(1024)
    for tick in range(2):
        zeros = dict.fromkeys(DiskSample.COUNTERS, 0)
        kept.add(
            DiskSample(time_s=tick, name=str(n), **zeros | {"read_bytes": n * tick})
            for n in range(20)
        )
    assert {int(disk.name) for disk in kept.timeline(["0"]).disks} == {0, *range(8, 20)}
