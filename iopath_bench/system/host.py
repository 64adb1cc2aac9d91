"""How the host is set up: its CPUs' clocks, its memory, its time, and its software."""

import ctypes
import re
import shutil
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from iopath_bench.process.children import output_of
from iopath_bench.system import attributes
from iopath_bench.system.record.host import Host, NumaNode
from iopath_bench.system.volume import read_huge_pages

_LIBRARIES = {
    "torch": ("torch",),
    "torchvision": ("torchvision",),
    "tensorflow": ("tensorflow", "tensorflow-cpu"),
    "CUDA runtime": ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu11"),
    "cuDNN": ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12", "nvidia-cudnn-cu11"),
    "NCCL": ("nvidia-nccl-cu13", "nvidia-nccl-cu12", "nvidia-nccl-cu11"),
}
_CLOCK_IS_UNSYNCED = 5  # TIME_ERROR
_FIO_TIMEOUT_S = 10
_TIMEX_BYTES = 512  # more than `struct timex` on any architecture


def read_host(sysfs: Path = attributes.SYSFS) -> Host:
    policies = attributes.children(sysfs / "devices/system/cpu/cpufreq")
    governors = {attributes.read(policy / "scaling_governor") for policy in policies}
    drivers = (attributes.read(policy / "scaling_driver") for policy in policies)
    return Host(
        governors=tuple(sorted(filter(None, governors))) or None,
        frequency_driver=next(filter(None, drivers), None),
        numa_nodes=_numa_nodes(sysfs) or None,
        shared_memory_bytes=_size_of("/dev/shm"),
        huge_pages=read_huge_pages(sysfs),
        is_clock_synced=is_clock_synced(),
        versions=_versions(sysfs),
    )


def _numa_nodes(sysfs: Path) -> tuple[NumaNode, ...]:
    nodes = []
    for folder in attributes.children(sysfs / "devices/system/node"):
        if number := re.fullmatch(r"node(\d+)", folder.name):
            total = re.search(r"MemTotal:\s+(\d+) kB", attributes.read(folder / "meminfo") or "")
            nodes.append(
                NumaNode(
                    number=int(number[1]),
                    cpu_count=len(attributes.read_cpu_list(folder / "cpulist")),
                    memory_bytes=1024 * int(total[1]) if total else None,
                )
            )
    return tuple(sorted(nodes, key=lambda node: node.number))


def _size_of(folder: str) -> int | None:
    with suppress(OSError):
        return shutil.disk_usage(folder).total or None  # a tmpfs without a limit states 0
    return None


def is_clock_synced() -> bool | None:
    """The kernel's own flag, whichever daemon keeps it. With no mode set, the call only reads."""
    state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return None if state < 0 else state != _CLOCK_IS_UNSYNCED


def _versions(sysfs: Path) -> dict[str, str]:
    found = {
        "NVIDIA kernel module": attributes.read(sysfs / "module/nvidia/version"),
        "BIOS": attributes.read(sysfs / "class/dmi/id/bios_version"),
        "fio": _fio_version(),
        **{name: _installed_version(projects) for name, projects in _LIBRARIES.items()},
    }
    return {name: version for name, version in found.items() if version}


def _installed_version(projects: tuple[str, ...]) -> str | None:
    for project in projects:
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(project)
    return None


def _fio_version() -> str:
    answer = output_of(["fio", "--version"], _FIO_TIMEOUT_S) if shutil.which("fio") else None
    return (answer or b"").decode(errors="replace").strip().removeprefix("fio-")
