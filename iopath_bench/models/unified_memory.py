"""A GPU that shares the host's memory (DGX Spark, Jetson) refuses nothing, and the host freezes.

So each framework's own allocator is given a cap. See pytorch/pytorch#174358.
"""

import ctypes
import os

import psutil

from iopath_bench.core.errors import MeasurementError
from iopath_bench.system.gpu.nvidia.cuda_driver import Driver

_SHARE = 0.8  # the rest is for the system, and for what the driver takes outside the allocator
_CU_DEVICE_ATTRIBUTE_INTEGRATED = 18


def spare_bytes() -> int:
    """What this process may take of the host's memory. CUDA's count leaves out the page cache."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    return int(_SHARE * psutil.virtual_memory().available / ranks)


def cuda_cap_bytes() -> int | None:
    """For the first GPU, without PyTorch. `None` if it has memory of its own."""
    is_integrated = ctypes.c_int()
    try:
        driver = Driver()
        question = _CU_DEVICE_ATTRIBUTE_INTEGRATED, driver.device(0)
        driver.call("cuDeviceGetAttribute", ctypes.byref(is_integrated), *question)
    except MeasurementError:  # another vendor's GPU
        return None
    return spare_bytes() if is_integrated.value else None
