"""A GPU that shares the host's memory (DGX Spark, Jetson) refuses nothing, and the host freezes.

So each framework's own allocator is given a cap. See pytorch/pytorch#174358.
"""

import os

import psutil

from iopath_bench.system import gpu

_SHARE = 0.8  # the rest is for the system, and for what the driver takes outside the allocator


def spare_bytes() -> int:
    """What this process may take of the host's memory. CUDA's count leaves out the page cache."""
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
    return int(_SHARE * psutil.virtual_memory().available / ranks)


def cuda_cap_bytes() -> int | None:
    """For the first GPU, without PyTorch. `None` if it has memory of its own."""
    return spare_bytes() if gpu.shares_host_memory() else None
