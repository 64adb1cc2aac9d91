"""Trains for a long time, and reports each interval of it."""

import ctypes
from contextlib import suppress

import psutil
from msgspec.structs import replace

from iopath_bench.bench.messages import RunCase, Soaked, TimedWindow
from iopath_bench.bench.record.models import SoakCase, SoakPoint
from iopath_bench.bench.worker.session import Session
from iopath_bench.core import units
from iopath_bench.core.settings import Window
from iopath_bench.process.channel import Channel

_MIN_POINTS, _MAX_POINTS, _USUAL_INTERVAL_S = 30, 720, 5


def run(case: SoakCase, job: RunCase, channel: Channel) -> SoakCase:
    session, planned_s = Session(job, channel), case.planned_s
    if session.model.is_simulation:
        work = session.simulation(case)
    else:
        work = session.training(session.build(), case.batch_size or 1)
    session.warm_up(work, job.settings.train_warm_up_steps)
    each_s = max(planned_s / _MAX_POINTS, min(_USUAL_INTERVAL_S, planned_s / _MIN_POINTS))
    window, began_s = Window(min_s=each_s, max_s=each_s), session.now()
    while session.now() - began_s < planned_s:
        timed = session.window(work, f"soaking for {units.duration(planned_s)}", window)
        work.require_finite()
        rate, elapsed_s = timed.samples_per_s, timed.end_s - began_s
        channel.send(TimedWindow(timed.start_s, timed.end_s))
        del timed  # its steps are no part of the memory that is watched
        point = SoakPoint(
            time_s=elapsed_s,
            samples_per_s=rate,
            host_memory_bytes=_own_memory_bytes(),
            device_memory_bytes=session.device.allocated_bytes(),
        )
        channel.send(Soaked(point))
    return session.with_device(replace(case, warm_up_steps=session.warm_up_steps))


def _own_memory_bytes() -> int:
    """Without what malloc only keeps for later, or files that are only mapped."""
    with suppress(AttributeError):  # it is glibc's alone
        ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return int(memory.rss - memory.shared)
