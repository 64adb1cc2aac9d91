"""Trains for a long time, and reports each stretch of it."""

import ctypes
from contextlib import suppress

import psutil
from msgspec.structs import replace

from iopath_bench.bench.messages import RunCase, Soaked
from iopath_bench.bench.record.models import SoakCase, SoakPoint
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.core import units
from iopath_bench.core.settings import Window
from iopath_bench.process.channel import Channel

_MAX_POINTS, _MIN_POINTS, _USUAL_STRETCH_S = 720, 30, 5


def run(case: SoakCase, job: RunCase, channel: Channel) -> SoakCase:
    device = work.open_device(case, job)
    meter = Meter(job, channel)
    training = work.training_work(case, work.build(case, channel), device)
    meter.warm_up(training.step, job.settings.train_warm_up_steps, case.accumulation)
    planned_s = case.planned_s
    stretch_s = max(planned_s / _MAX_POINTS, min(_USUAL_STRETCH_S, planned_s / _MIN_POINTS))
    window, began_s = Window(min_s=stretch_s, max_s=stretch_s), meter.now()
    doing = f"soaking for {units.duration(planned_s)}"
    while meter.now() - began_s < planned_s:
        trial = meter.window(training.step, training.samples, doing, case.accumulation, window)
        training.require_finite()
        rate, elapsed_s = trial.samples_per_s, trial.end_s - began_s
        meter.announce(trial)
        del trial
        point = SoakPoint(
            time_s=elapsed_s,
            samples_per_s=rate,
            host_memory_bytes=_own_memory_bytes(),
            device_memory_bytes=device.allocated_bytes(),
        )
        channel.send(Soaked(point))
    return replace(
        case, device_name=device.name, warm_up_steps=meter.warm_up_steps, **device.peak_memory()
    )


def _own_memory_bytes() -> int:
    """Without what malloc only keeps for later, or files that are only mapped."""
    with suppress(AttributeError):  # it is glibc's alone
        ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return int(memory.rss - memory.shared)
