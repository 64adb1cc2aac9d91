"""Every metric by its name: each topic's, and those of the node's devices."""

from iopath_bench.bench.metrics import METRICS as BENCH_METRICS
from iopath_bench.core import units
from iopath_bench.core.metrics import Metric
from iopath_bench.pipeline.metrics import METRICS as FEED_METRICS
from iopath_bench.storage.metrics import METRICS as STORAGE_METRICS

METRICS = {
    **BENCH_METRICS,
    **STORAGE_METRICS,
    **FEED_METRICS,
    "link_bytes_per_s": Metric(
        "slowest {} link", units.bandwidth, "The bandwidth of a device's PCIe path.", "kind"
    ),
    "copy_bytes_per_s": Metric(
        "slowest copy to a GPU", units.bandwidth, "Pinned host-to-device copy."
    ),
    "gpu_temperature_c": Metric("GPU temperature", units.number, "A GPU's temperature, when idle."),
    "gpu_corrected_errors": Metric(
        "corrected errors", units.number, "ECC, since the driver loaded."
    ),
    "gpu_uncorrected_errors": Metric(
        "uncorrected errors", units.number, "ECC, since the driver loaded."
    ),
    "gpu_active_nvlinks": Metric("active NVLinks", units.number, "NVLinks that are up."),
}


def title_of(metric: str, subject: str) -> str:
    known = METRICS.get(metric)
    title = known.title if known else metric
    return title.format(subject) if "{}" in title else f"{title} {subject}".strip()


def in_words(metric: str, value: float) -> str:
    return (METRICS[metric].say if metric in METRICS else units.number)(value)
