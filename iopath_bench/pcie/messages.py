"""What is asked of this topic's workers, and what they answer."""

from iopath_bench.core.settings import Window
from iopath_bench.pcie.record import GpuCopy
from iopath_bench.process.messages import Job, Message


class LoadGpus(Job, frozen=True, kw_only=True):
    runner = "pcie.worker.copying:load_gpus"

    local_cpus: dict[str, list[int]]
    """For each GPU to load, by address, the CPUs of its NUMA node."""
    window: Window


class Copying(Message, frozen=True):
    """The link to this GPU is busy now."""

    address: str


class CopyDone(Message, frozen=True):
    copy: GpuCopy
    ended_at_s: float | None
    """On CLOCK_MONOTONIC. A link read after this may have gone idle again."""
