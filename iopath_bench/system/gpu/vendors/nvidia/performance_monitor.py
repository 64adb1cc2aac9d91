"""NVML's GPU performance monitor (GPM)."""

import sys
from contextlib import suppress
from typing import Any

import pynvml

from iopath_bench.system.gpu.vendors.nvidia.nvml import ask


class PerformanceMonitor:
    """Of Hopper and later cards. Its figures cover the time between its last two readings."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        supported = ask(lambda: pynvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
        self._samples = supported and ask(lambda: [pynvml.nvmlGpmSampleAlloc() for _ in range(2)])
        self._readings_in_a_row = 0

    def read(self) -> None:
        if samples := self._samples:
            samples.reverse()
            is_read = ask(lambda: [pynvml.nvmlGpmSampleGet(self._handle, samples[1])])
            self._readings_in_a_row = self._readings_in_a_row + 1 if is_read else 0

    def since_before(self, name: str, maximum: float = sys.float_info.max) -> float | None:
        return ask(lambda: self._metric(name, maximum)) if self._readings_in_a_row > 1 else None

    def _metric(self, name: str, maximum: float) -> float | None:
        assert self._samples
        query = pynvml.c_nvmlGpmMetricsGet_t()
        query.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        query.numMetrics = 1
        query.sample1, query.sample2 = self._samples
        query.metrics[0].metricId = getattr(pynvml, f"NVML_GPM_METRIC_{name}")
        pynvml.nvmlGpmMetricsGet(query)
        metric = query.metrics[0]
        is_sound = metric.nvmlReturn == pynvml.NVML_SUCCESS and 0 <= metric.value <= maximum
        return float(metric.value) if is_sound else None

    def __del__(self) -> None:
        # Directly: it only frees memory, and at exit no other thread runs.
        for sample in self._samples or ():
            with suppress(pynvml.NVMLError, AttributeError):
                pynvml.nvmlGpmSampleFree(sample)
