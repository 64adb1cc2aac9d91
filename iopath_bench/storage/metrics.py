"""What each figure of a storage test is called, and how it is written."""

from iopath_bench.core import units
from iopath_bench.core.metrics import Metric


def _of_fio(way: str, title: str) -> dict[str, Metric]:
    return {
        f"storage_{way}_{unit}": Metric(title + more, say, f"{meaning} ({way}).", "fio_job")
        for unit, more, say, meaning in (
            ("bytes_per_s", "", units.bandwidth, "A fio job's speed"),
            ("iops", "", units.rate, "A fio job's requests each second"),
            ("p99_s", ", p99", units.duration, "The 99th percentile of a fio job's latency"),
        )
    }


METRICS = {
    **_of_fio("read", "fio {}"),
    **_of_fio("write", "fio {}, writing"),
    **_of_fio("mixed", "fio {}, both ways"),
    "storage_sync_p99_s": Metric(
        "fio {}, syncing, p99",
        units.duration,
        "The 99th percentile of an fsync's latency.",
        "fio_job",
    ),
}
