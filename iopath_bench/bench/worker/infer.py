"""One inference at a time, each waited for."""

import time
from collections.abc import Callable
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
import psutil
import torch
from msgspec.structs import replace
from torch import Tensor

from iopath_bench.bench.messages import CaseDone, RunCase
from iopath_bench.bench.record.models import InferCase
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.bench.worker.profiling import framework_fraction
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.allocator_cap import sized_batch
from iopath_bench.models.device import DTYPES, Device
from iopath_bench.models.tasks.contract import Detection, Task
from iopath_bench.models.training import layout_for
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.process.channel import Channel

_FRAME = (720, 1280)
_PHASES = ("preprocess_s", "forward_s", "postprocess_s")
_CALIBRATION_SAMPLES = 8


def run(case: InferCase, job: RunCase, channel: Channel) -> InferCase:
    assert case.batch_size is not None
    samples, device = case.batch_size, work.open_device(case, job)
    meter, task = Meter(job, channel), work.require_network(work.build(case, channel))
    task.network.eval().requires_grad_(False)
    settling_s = _settle(task)
    phases_s: list[list[float]] = []
    if case.precision == "int8":
        case, infer, preparing_s = _in_int8(case, task, device, job, channel)
    else:
        infer, preparing_s = _in_torch(case, task, device, phases_s), 0
    infer()
    # Both count from the boot, and so agree whatever the wall clock has done since.
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - _started_s()
    meter.warm_up(infer, job.settings.infer_warm_up_steps)
    device.release_memory()
    trials = meter.repeats(infer, samples)
    figures: dict[str, Any] = {
        "cold_start_s": age_s - preparing_s - settling_s,
        **_latencies(trials),
    }
    if task.detection:
        timed = [
            times_s
            for ended_at, *times_s in phases_s
            if any(t.start_s < ended_at - job.clock_origin_s <= t.end_s for t in trials)
        ]
        figures |= dict(zip(_PHASES, map(fmean, zip(*timed, strict=True)), strict=True))
        figures["nms_boxes"] = task.detection.nms_boxes
    if case.runtime is None:
        figures |= {"device_name": device.name, **device.peak_memory()}
    elif case.runtime.provider.startswith("CPU"):
        figures |= Device("cpu").peak_memory()
    else:
        figures["device_name"] = device.name
    case = meter.timed(case, trials, **figures)
    if samples > 1 or case.runtime:
        return case
    channel.send(CaseDone(case))  # a profiler's crash must not cost the timing
    return replace(case, framework_fraction=framework_fraction(infer, device, figures["mean_s"]))


def _settle(task: Task) -> float:
    """Untrained batch normalisation lets values overflow, or zeroes whole branches.

    Hardware runs faster on either. Returns how long this took.
    """
    began_s = time.monotonic()
    norms = [one for one in task.network.modules() if isinstance(one, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
        if norm.affine and not norm.weight.any():
            norm.weight.fill_(1)
    if norms:
        task.network(task.make_batch(2)[0])
    task.network.eval()
    return time.monotonic() - began_s


def _started_s() -> float:
    return psutil.Process().create_time() - psutil.boot_time()


def _in_torch(
    case: InferCase, task: Task, device: Device, phases_s: list[list[float]]
) -> Callable[[], None]:
    """The weights are cast, as they are to serve a model, and not left to autocast."""
    dtype, layout = DTYPES[case.precision], layout_for(task, device)
    network = task.network.to(device.target, dtype, memory_format=layout)  # type: ignore[call-overload]
    inputs, _ = work.resident_batch(task, device, case.batch_size or 1)
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    phases: list[Callable[[Any], Any]] = [lambda _: network(inputs)]
    if task.detection:
        phases = _detecting(network, task.detection, inputs, layout)

    is_checked = False

    @torch.inference_mode()
    def infer() -> None:
        nonlocal is_checked
        moments, value = [time.monotonic()], None
        for phase in phases:
            value = phase(value)
            device.synchronize()
            moments.append(time.monotonic())
        if task.detection:
            phases_s.append([moments[-1], *(late - early for early, late in pairwise(moments))])
        if not is_checked and torch.is_tensor(value) and not value.isfinite().all():
            raise UnsupportedError(
                f"its outputs overflow {case.precision}, so a rate means nothing."
            )
        is_checked = True

    return infer


def _detecting(
    network: Callable[[Tensor], Any],
    detection: Detection,
    like: Tensor,
    layout: torch.memory_format,
) -> list[Callable[[Any], Any]]:
    frames = torch.randint(256, (len(like), *_FRAME, 3), dtype=torch.uint8)

    def prepare(_: object) -> Tensor:
        """From a camera's frames in the host's memory."""
        pixels = frames.to(like.device).permute(0, 3, 1, 2) / 255
        resized = torch.nn.functional.interpolate(pixels, like.shape[2:], mode="bilinear")
        return resized.to(like.dtype, memory_format=layout)

    return [prepare, network, detection.finish]


def _in_int8(
    case: InferCase, task: Task, device: Device, job: RunCase, channel: Channel
) -> tuple[InferCase, Callable[[], None], float]:
    from iopath_bench.bench.worker.int8 import Int8Model, quantise

    if task.criterion is None:
        raise UnsupportedError("int8 is for networks that return one tensor, as classifiers do.")
    began_s = time.monotonic()
    inputs = sized_batch(task, device, case.batch_size or 1)[0]
    calibration = (task.make_batch(2)[0] for _ in range(_CALIBRATION_SAMPLES // 2))
    path = quantise(task.network, calibration, channel)
    preparing_s = time.monotonic() - began_s
    model = Int8Model(path, device, job.threads)
    began_s = time.monotonic()
    case = replace(case, runtime=model.describe(inputs))
    return case, model.bound_to(inputs), preparing_s + time.monotonic() - began_s


def _latencies(trials: list[Trial]) -> dict[str, Any]:
    """A percentile needs enough timings for one to lie beyond it."""
    times_s = np.concatenate(
        [np.diff([trial.start_s, *(step.time_s for step in trial.steps)]) for trial in trials]
    )
    return {"timed_count": len(times_s), "mean_s": float(times_s.mean())} | {
        f"p{rank}_s": float(np.percentile(times_s, rank))
        for rank in (50, 90, 99)
        if rank == 50 or len(times_s) * (100 - rank) >= 100
    }
