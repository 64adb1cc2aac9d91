"""The machine, as every record describes it."""

import hashlib
import os
import platform
import re
import shutil
import time
from datetime import UTC, datetime

import psutil

from iopath_bench.system import attributes, gpu
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.record.machine import Machine

# Not /etc/machine-id: every container of one image, and many cloned hosts, share it.
_HARDWARE_ID_FILE = "/sys/class/dmi/id/product_uuid"
_BOOT_ID_FILE = "/proc/sys/kernel/random/boot_id"


def read_machine(*, asks_driver: bool = True) -> Machine:
    cgroups, memory = Cgroups(), psutil.virtual_memory()
    cards = gpu.cards() if asks_driver else None
    model = re.search(r"^model name\s*: (.+)", attributes.read("/proc/cpuinfo") or "", re.M)
    return Machine(
        hostname=os.environ.get("IOPATH_HOST") or platform.node(),
        kernel=platform.release(),
        architecture=platform.machine(),
        python=platform.python_version(),
        cpu_model=model[1] if model else None,
        cpu_count=os.cpu_count(),
        allowed_cpus=sorted(os.sched_getaffinity(0)),
        cpu_quota_cores=cgroups.cpu_quota_cores(),
        memory_bytes=memory.total,
        memory_limit_bytes=cgroups.memory_limit_bytes(),
        available_memory_bytes=memory.available,
        shared_memory_free_bytes=_free_bytes("/dev/shm"),
        gpus=None if cards is None else [card.describe() for card in cards],
        gpu_driver=gpu.driver().version if asks_driver else None,
        hardware_id=_hashed(_HARDWARE_ID_FILE),
        boot_id=_hashed(_BOOT_ID_FILE),
        booted_at=_booted_at(),
    )


def has_gpu(machine: Machine) -> bool:
    return gpu.has_device_file() if machine.gpus is None else bool(machine.gpus)


def _hashed(file: str) -> str | None:
    """Records get shared, and a cloud's UUID names the instance."""
    text = attributes.read(file)
    return hashlib.sha256(f"iopath {text.lower()}".encode()).hexdigest()[:16] if text else None


def _booted_at() -> str:
    booted_s = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return datetime.fromtimestamp(booted_s, UTC).isoformat(timespec="seconds")


def _free_bytes(folder: str) -> int | None:
    try:
        return shutil.disk_usage(folder).free
    except OSError:
        return None
