"""The node's own samples, as a screen and as a trace."""

import json

import pytest

from iopath_bench.core.record import Record
from iopath_bench.pipeline.report.feed import record_view
from iopath_bench.pipeline.report.trace import render_trace
from iopath_bench.system.record.timeline import DiskSample, GpuSample, NodeSample, Timeline
from tests.support.feeds import machine


@pytest.fixture
def record():
    def node(t):
        times = {"user_cpu_s": 4 * t, "system_cpu_s": 0, "io_wait_s": 0, "stolen_cpu_s": 0}
        memory = {"available_memory_bytes": 10**10, "cached_bytes": None}
        return NodeSample(time_s=t, idle_cpu_s=12 * t, **times, **memory)

    def disk(t, name, reads):
        totals = {"reads": reads * t, "read_bytes": 10**4 * reads * t, "busy_s": reads * t / 1000}
        return DiskSample(time_s=t, name=name, **dict.fromkeys(DiskSample.COUNTERS, 0) | totals)

    def gpu(t):
        unread = dict.fromkeys(("sm_activity_fraction", "power_w", "sm_clock_hz"))
        return GpuSample(time_s=t, address="0000:3b:00.0", utilization_fraction=t / 2, **unread)

    disks = [disk(t, *drive) for t in range(3) for drive in (("sda", 100), ("loop0", 0))]
    timeline = Timeline(host=[], gpu=[gpu(1), gpu(2)], node=[node(0), node(2)], disks=disks)
    envelope = {"format": 1, "version": "0", "started_at": "", "settings": {}}
    return Record(**envelope, command="watch", machine=machine(), timeline=timeline)


def test_the_screen_gives_means_and_leaves_idle_loop_devices_out(record):
    headline, facts, gpus, disks = record_view(record)
    assert (headline.label, headline.text) == ("NODE", "node1: means over 2 s.")
    assert facts.rows[0][1] == "16 CPUs: 25% user, 0% system, 0% I/O wait, 0% stolen, 75% idle"
    assert [row[:3] for row in gpus.rows] == [["3b:00.0", "75%", "-"]]
    assert [[*row[:3], row[-1]] for row in disks.rows] == [["sda", "100", "1 MB/s", "10%"]]


def test_the_trace_gives_each_rate_at_the_start_of_its_interval(record):
    events = json.loads(render_trace(record))["traceEvents"]
    reads = [(one["name"], one["ts"], one["args"]) for one in events if "reads/s" in one["args"]]
    assert reads == [("sda", 0, {"reads/s": 100}), ("sda", 10**6, {"reads/s": 100})]
