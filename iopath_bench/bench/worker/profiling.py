"""What a step computes, and where its time goes. Nothing here runs while a case is timed."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import DeviceType, ProfilerActivity, profile, supported_activities
from torch.utils.flop_counter import FlopCounterMode

from iopath_bench.bench.record.models import PASSES_IN_A_STEP, Kernel
from iopath_bench.bench.worker.kernels import TRACED_STEPS, top_kernels
from iopath_bench.models.device import Device
from iopath_bench.models.tasks.contract import Task
from iopath_bench.models.training import WithLoss

_COUNTED_BATCH = 2  # batch normalisation refuses one
_PROFILED_INFERENCES = 10


def sample_flops(task: Task, device: Device) -> float | None:
    """Of matrix products and convolutions. The counter misses the CPU's fused attention."""
    module = WithLoss(task).to(device.target).train()
    batch = device.receive(task.make_batch(_COUNTED_BATCH))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*batch)
    return PASSES_IN_A_STEP * counter.get_total_flops() / _COUNTED_BATCH or None


def trace(step: Callable[[], object], device: Device, path: str | None) -> tuple[Kernel, ...]:
    profiler, _ = _profiled(step, device, TRACED_STEPS)
    if path:
        profiler.export_chrome_trace(path)
    return top_kernels(_kernel_calls(profiler, device))


def framework_fraction(infer: Callable[[], object], device: Device, mean_s: float) -> float | None:
    """A GPU's kernels take as long under the profiler. A CPU's are set against its own clock."""
    profiler, profiled_s = _profiled(infer, device, _PROFILED_INFERENCES)
    kernels_s = sum(time_s for _, time_s in _kernel_calls(profiler, device))
    whole_s = profiled_s if device.is_cpu else mean_s * _PROFILED_INFERENCES
    return max(0.0, 1 - kernels_s / whole_s) if kernels_s else None


def _profiled(step: Callable[[], object], device: Device, count: int) -> tuple[Any, float]:
    activities = [ProfilerActivity.CPU] if device.is_cpu else supported_activities()  # type: ignore[no-untyped-call]
    device.synchronize()
    with profile(activities=activities) as profiler:
        began_s = time.perf_counter()
        for _ in range(count):
            step()
        device.synchronize()
        took_s = time.perf_counter() - began_s
    return profiler, took_s


def _kernel_calls(profiler: Any, device: Device) -> Iterator[tuple[str, float]]:
    for event in profiler.events():
        is_on_cpu = event.device_type == DeviceType.CPU
        if is_on_cpu == device.is_cpu and not getattr(event, "is_user_annotation", False):
            microseconds = event.self_cpu_time_total if is_on_cpu else event.device_time_total
            yield event.name, microseconds / 1e6
