"""What `watch --serve` offers: the latest of each series, and the verdict so far."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from iopath_bench.core.record import Record
from iopath_bench.pipeline.figures import feed_figures
from iopath_bench.pipeline.metrics import METRICS
from iopath_bench.report.exposition import Exposition
from iopath_bench.report.formats import Report
from iopath_bench.report.formats.prom import add_report
from iopath_bench.system.record.timeline import Timeline

T = TypeVar("T")

_GPU_GAUGES = (
    *("utilization_fraction", "sm_activity_fraction", "power_w", "memory_used_bytes"),
    *("received_bytes_per_s", "sent_bytes_per_s"),
)
_DISK_TOTALS = ("reads", "read_bytes", "read_wait_s", "writes", "written_bytes", "busy_s")
_JOB_TOTALS = ("job_cpu_s", "job_run_queue_s", "job_requested_bytes", "job_storage_bytes")
_CPU_MODES = ("user_cpu_s", "system_cpu_s", "io_wait_s", "stolen_cpu_s", "idle_cpu_s")


def live_page(record: Record) -> Exposition:
    page = Exposition(record)
    if record.feed:
        versions = record.machine.versions if record.machine else {}
        figures = list(feed_figures(record))
        add_report(page, Report(record, figures=figures, versions=versions, metrics=METRICS))
    if record.timeline:
        _add_node(page, record.timeline)
        _add_job(page, record.timeline)
    return page


def _latest(samples: Iterable[T], key: Callable[[T], object]) -> Iterable[T]:
    return {key(sample): sample for sample in samples}.values()


def _add_node(page: Exposition, timeline: Timeline) -> None:
    for gpu in _latest(timeline.gpu, lambda one: one.address):
        for field in _GPU_GAUGES:
            value = getattr(gpu, field)
            page.gauge(f"gpu_{field}", f"A GPU's {field}.", value, address=gpu.address or "")
    for disk in _latest(timeline.disks, lambda one: one.name):
        for field in _DISK_TOTALS:
            page.counter(
                f"disk_{field}", f"A disk's {field}.", getattr(disk, field), disk=disk.name
            )
    for node in timeline.node[-1:]:
        for field in _CPU_MODES:
            mode = field.removesuffix("_s").removesuffix("_cpu")
            page.counter("node_cpu_s", "Of all CPUs.", getattr(node, field), mode=mode)


def _add_job(page: Exposition, timeline: Timeline) -> None:
    for host in timeline.host[-1:]:
        for field in _JOB_TOTALS:
            page.counter(field, f"The {field}, with its descendants'.", getattr(host, field))
        page.counter("job_throttled_s", "Time held back by a CPU quota.", host.throttled_s)
    for one in _latest(timeline.progress, lambda one: one.pid):
        page.counter("job_samples", "Samples fetched.", one.samples, pid=str(one.pid))
        page.counter("job_wait_s", "Time inside next(loader).", one.wait_s, pid=str(one.pid))
