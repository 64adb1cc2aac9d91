"""What is asked of this topic's workers, and what they answer."""

from iopath_bench.bench.record.models import Benchmark, SoakPoint
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.data.record import Framework
from iopath_bench.models.record import Precision
from iopath_bench.process.messages import Job, Message

_CPU_RANKS = 2


class Survey(Job, frozen=True):
    runner = "bench.worker.survey:survey"

    framework: Framework
    models: list[str]
    """Names to look for in torchvision and timm."""


class Hardware(Message, frozen=True, kw_only=True):
    """The answer to a survey."""

    device: str = "cpu"
    device_count: int = 0
    mixed_precision: Precision = "bf16"
    models: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    """Each name that was asked for, as `find_model` takes it."""

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def default_ranks(self) -> int:
        return _CPU_RANKS if self.is_cpu else self.device_count

    @property
    def default_precision(self) -> Precision:
        return "fp32" if self.is_cpu else self.mixed_precision


class RunCase(Job, frozen=True, kw_only=True):
    runner = "bench.worker:run_case"

    case: Benchmark
    settings: BenchSettings
    threads: int
    clock_origin_s: float
    trace: str | None = None
    only_batch: int | None = None
    """For max-batch: try this size, and do not search."""
    checkpoints: str | None = None
    """With this folder, a scaling case ends by saving there and killing a rank."""
    is_recovering: bool = False


class RunOps(Job, frozen=True):
    runner = "bench.worker.ops:run_ops"

    cases: list[OpCase]
    settings: BenchSettings
    threads: int


class UsingGpu(Message, frozen=True):
    address: str | None


class TimedWindow(Message, frozen=True):
    """An interval on the run's clock, whose samples belong to the case."""

    start_s: float
    end_s: float


class Soaked(Message, frozen=True):
    point: SoakPoint


class Measured(Message, frozen=True):
    """A worker may send it early too, so that a crash in a later part does not cost the figures."""

    case: Benchmark | OpCase
