"""Starts NVML, and opens its cards."""

import os
from contextlib import nullcontext
from functools import partial

import pynvml

from iopath_bench.system.gpu.calls import after_a_canary, call, has_timed_out
from iopath_bench.system.gpu.interface import Card, Driver, Vendor
from iopath_bench.system.gpu.vendors.nvidia.card import NvmlCard
from iopath_bench.system.gpu.vendors.nvidia.nvml import LOST, as_text, ask
from iopath_bench.system.record.gpu import GpuDriver

DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia")
_CANARY = """
import contextlib, os, pynvml
with contextlib.suppress(Exception):
    pynvml.nvmlInit()
    for index in range(pynvml.nvmlDeviceGetCount()):
        os.write(1, b"next\\n")
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index))
os.write(1, b"done\\n")
os.read(0, 1)
"""
_TIMED_OUT = Driver(health=GpuDriver(error="it timed out"))


def open_driver(vendor: Vendor) -> Driver:
    with after_a_canary(_CANARY) if any(map(os.path.exists, DRIVER_FILES)) else nullcontext():
        try:
            call(pynvml.nvmlInit)
        except TimeoutError:
            return _TIMED_OUT
        except (pynvml.NVMLError, AttributeError) as error:
            return Driver(health=GpuDriver(error=str(error)))
        count = ask(pynvml.nvmlDeviceGetCount)  # with those that this process may not open
        cards, refusals = list[Card](), list[int]()
        for index in range(count or 0):
            handle = ask(partial(pynvml.nvmlDeviceGetHandleByIndex, index), refusals.append)
            if handle is not None:
                cards.append(NvmlCard(vendor, handle))
    if has_timed_out():
        return _TIMED_OUT
    if count is None:
        return Driver()
    cuda = ask(pynvml.nvmlSystemGetCudaDriverVersion)
    health = GpuDriver(
        cuda_version=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        unopened_count=len(refusals),
        lost_count=sum(code in LOST for code in refusals),
    )
    return Driver(cards, as_text(ask(pynvml.nvmlSystemGetDriverVersion)), health)
