"""What a step computes, and where its time goes. Nothing here runs while a case is timed."""

import time
from collections.abc import Callable

from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import DeviceType, ProfilerActivity, profile, supported_activities
from torch.utils.flop_counter import FlopCounterMode

from iopath_bench.bench.record.models import PASSES_PER_STEP
from iopath_bench.bench.worker.meter import KernelCalls
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task
from iopath_bench.models.training import WithLoss

_COUNTED_BATCH = 2  # batch normalisation refuses one
_PROFILED_INFERENCES = 10


def sample_flops(task: Task, device: Device) -> float | None:
    """Of matrix products and convolutions. The counter misses the CPU's fused attention."""
    module = WithLoss(task).to(device.target).train()
    batch = device.receive(task.make_batch(_COUNTED_BATCH))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*batch)
    return PASSES_PER_STEP * counter.get_total_flops() / _COUNTED_BATCH or None


def framework_fraction(infer: Callable[[], object], device: Device, mean_s: float) -> float | None:
    """A GPU's kernels take as long under the profiler. A CPU's are set against its own clock."""
    calls, profiled_s = profile_steps(infer, _PROFILED_INFERENCES, device)
    kernels_s = sum(time_s for _, time_s in calls)
    whole_s = profiled_s if device.is_cpu else mean_s * _PROFILED_INFERENCES
    return max(0.0, 1 - kernels_s / whole_s) if kernels_s else None


def profile_steps(
    step: Callable[[], object], count: int, device: Device, path: str | None = None
) -> tuple[KernelCalls, float]:
    """Also how long the steps took."""
    activities = [ProfilerActivity.CPU] if device.is_cpu else supported_activities()  # type: ignore[no-untyped-call]
    device.synchronize()
    with profile(activities=activities) as profiler:
        began_s = time.perf_counter()
        for _ in range(count):
            step()
        device.synchronize()
        took_s = time.perf_counter() - began_s
    if path:
        profiler.export_chrome_trace(path)
    calls = [
        (one.name, (one.self_cpu_time_total if device.is_cpu else one.device_time_total) / 1e6)
        for one in profiler.events()
        if (one.device_type == DeviceType.CPU) == device.is_cpu
        and not getattr(one, "is_user_annotation", False)
    ]
    return calls, took_s
