"""Keeps each GPU's link busy in turn, with no framework."""

import os
import time
from collections.abc import Callable

from iopath_bench.core.errors import MeasurementError
from iopath_bench.pcie.messages import CopyDone, Copying, LoadGpus
from iopath_bench.pcie.record import GpuCopy
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, time_steps

_BUFFER_BYTES = 2**27  # long enough to hide each call's cost, and larger than most CPU caches
_PRECISION_FRACTION = 0.02
_SETTLING_S = 0.4  # for the link to leave its idle speed
_ANNOUNCE_EVERY_S = 0.1


def load_gpus(job: LoadGpus, channel: Channel) -> None:
    channel.progress("opening the GPUs")
    runtime = gpu.runtime()
    ordinals = {runtime.address(ordinal): ordinal for ordinal in range(runtime.device_count())}
    allowed_cpus = os.sched_getaffinity(0)
    for address, local_cpus in job.local_cpus.items():
        channel.progress(f"copying to GPU {address}")
        # The pinned buffer lands on the NUMA node of the CPU that allocates it.
        os.sched_setaffinity(0, allowed_cpus.intersection(local_cpus) or allowed_cpus)
        try:
            if address not in ordinals:
                raise MeasurementError("it is not visible to this process.")
            with runtime.copier(ordinals[address], _BUFFER_BYTES) as copy:
                rate = _time_copies(copy, address, job, channel)
                done = CopyDone(GpuCopy(address=address, bytes_per_s=rate), time.monotonic())
        except MeasurementError as error:
            done = CopyDone(GpuCopy(address=address, error=error.message), None)
        channel.send(done)


def _time_copies(copy: Callable[[], None], address: str, job: LoadGpus, channel: Channel) -> float:
    announce_at = time.monotonic() + _SETTLING_S

    def advance() -> Step:
        nonlocal announce_at
        copy()
        now = time.monotonic()
        if now >= announce_at:
            channel.send(Copying(address))
            announce_at = now + _ANNOUNCE_EVERY_S
        return Step(time_s=now, samples=1, wait_s=None)

    schedule = Schedule(window=job.window, precision_fraction=_PRECISION_FRACTION)
    return time_steps(advance, schedule).samples_per_s * _BUFFER_BYTES
