"""What is asked of this topic's workers, and what they answer."""

from iopath_bench.bench.record.models import Benchmark, SoakPoint
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.data.record import Framework
from iopath_bench.process.messages import Job, Message


class Survey(Job, frozen=True, kw_only=True):
    runner = "bench.worker.survey:survey"

    framework: Framework
    models: list[str]
    """Names to look for in torchvision and timm."""


class RunCase(Job, frozen=True, kw_only=True):
    runner = "bench.worker:run_case"

    case: Benchmark
    settings: BenchSettings
    threads: int
    clock_origin_s: float
    trace: str | None = None
    checkpoints: str | None = None
    """With this folder, a scaling case ends by saving there and killing a rank."""
    is_recovering: bool = False


class RunOps(Job, frozen=True, kw_only=True):
    runner = "bench.worker.ops.sweep:run_ops"

    cases: list[OpCase]
    settings: BenchSettings
    threads: int
    clock_origin_s: float


class Surveyed(Message, frozen=True, kw_only=True):
    accelerator: str | None
    device_count: int
    has_bf16: bool
    models: dict[str, str]


class UsingGpu(Message, frozen=True):
    address: str | None


class BatchTried(Message, frozen=True):
    size: int
    obstacle: str | None
    peak_memory_bytes: int | None


class Soaked(Message, frozen=True):
    point: SoakPoint


class CaseDone(Message, frozen=True):
    case: Benchmark


class OpDone(Message, frozen=True):
    case: OpCase
