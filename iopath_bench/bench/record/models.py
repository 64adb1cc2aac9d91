"""The cases of the model benchmarks."""

from collections.abc import Container
from typing import ClassVar, Literal

from msgspec import field

from iopath_bench.bench.record.cases import Case
from iopath_bench.core.structs import Frozen, Interval
from iopath_bench.data.record import Framework
from iopath_bench.models.record import Precision
from iopath_bench.pipeline.record.feed import Bottleneck

BenchKind = Literal["train", "infer", "max-batch", "accuracy", "scaling", "soak"]
Mode = Literal["standard", "mixed", "checkpointing", "distributed"]
Strategy = Literal["ddp", "fsdp", "fsdp-offload", "pipeline", "zero"]
Scaling = Literal["weak", "strong"]
PASSES_PER_STEP = 3  # the backward pass is two
FULL_PRECISIONS = ("fp32", "tf32")


class ModelCase(Case, frozen=True, kw_only=True):
    SETTINGS: ClassVar[tuple[str, ...]] = (
        *("model", "framework", "device", "precision", "batch_size", "input_size"),
    )

    model: str
    framework: Framework = "torch"
    device: str
    """PyTorch's name for its type, such as `cpu`, `cuda` or `musa`."""
    precision: Precision
    batch_size: int | None
    input_size: int | None

    samples_per_s: float | None = None
    interval: Interval | None = None
    repeats_samples_per_s: tuple[float, ...] = ()
    warm_up_steps: int | None = None
    peak_memory_bytes: int | None = None
    """On a GPU, what its tensors took. On a CPU, the whole process's."""
    reserved_memory_bytes: int | None = None
    samples_per_joule: float | None = None
    samples_per_price: float | None = None
    """For one unit of the currency that `price` is in."""

    @property
    def label(self) -> str:
        return self.label_with(None)

    def label_with(self, settings: Container[str] | None) -> str:
        """The model and those settings. With `None`, all that are not the usual."""
        framework = "keras" if self.framework == "tensorflow" else "torch" if settings else None
        words = {"framework": framework} | self._words()
        shown = [word for name, word in words.items() if settings is None or name in settings]
        if self.has_run and self.device != "cpu" and self.device_name is None and "int8" in shown:
            shown.append("on the CPU")
        return " ".join([self.model, *map(str, filter(None, shown))])

    def _words(self) -> dict[str, object]:
        return {
            "precision": self.precision,
            "batch_size": self.batch_size and f"batch {self.batch_size}",
            "input_size": self.input_size and f"size {self.input_size}",
        }

    @property
    def rank_count(self) -> int:
        return getattr(self, "ranks", 1)

    @property
    def spread_fraction(self) -> float | None:
        rates = self.repeats_samples_per_s
        return (max(rates) - min(rates)) * len(rates) / sum(rates) if len(rates) > 1 else None


class Kernel(Frozen, frozen=True, kw_only=True):
    name: str
    calls: int
    time_fraction: float


class InputPath(Frozen, frozen=True, kw_only=True):
    """What this node's loader and disk gave an emulated consumer that was at least this fast."""

    loader: str
    samples_per_s: float
    sustains: bool
    bottleneck: Bottleneck
    fix: str | None = None


class Training(ModelCase, frozen=True, kw_only=True):
    SETTINGS = (*ModelCase.SETTINGS, "mode", "compiled", "accumulation")

    mode: Mode
    compiled: bool = False
    """By `torch.compile`, or for Keras by XLA."""
    accumulation: int = 1

    def _words(self) -> dict[str, object]:
        return super()._words() | {
            "mode": self.mode in ("checkpointing", "distributed") and self.mode,
            "compiled": self.compiled and ("compiled" if self.framework == "torch" else "XLA"),
            "accumulation": self.accumulation > 1 and f"accumulating {self.accumulation}",
            "ranks": self.rank_count > 1 and f"× {self.rank_count}",
        }


class TrainCase(Training, frozen=True, kw_only=True, tag="train"):
    SETTINGS = (*Training.SETTINGS, "ranks")

    ranks: int = 1
    step_s: float | None = None
    """From one step of the optimiser to the next."""
    epoch_s: float | None = None
    """Worked out, for the catalog's dataset."""
    first_step_s: float | None = None
    """With any compiling and tuning."""
    sample_flops: float | None = None
    """Three times the forward pass's, whatever checkpointing computes again."""
    flops_per_s: float | None = None
    """For each rank, as is the peak."""
    peak_flops_per_s: float | None = None
    input_path: InputPath | None = None
    kernels: tuple[Kernel, ...] = ()
    trace: str | None = None


class InferCase(ModelCase, frozen=True, kw_only=True, tag="infer"):
    timed_count: int | None = None
    mean_s: float | None = None
    p50_s: float | None = None
    p90_s: float | None = None
    """`None` from fewer than 10 timings, as is `p99_s` from fewer than 100."""
    p99_s: float | None = None
    cold_start_s: float | None = None
    """From the start of the process to its first result, leaving out any quantising."""
    framework_fraction: float | None = None
    """An estimate, at batch 1, of the share of the latency in which no kernel ran."""
    preprocess_s: float | None = None
    forward_s: float | None = None
    postprocess_s: float | None = None
    nms_boxes: int | None = None
    """For each image. `None` for a detector that needs no NMS."""
    runtime: "Runtime | None" = None


class Runtime(Frozen, frozen=True, kw_only=True):
    """What ONNX Runtime really ran."""

    version: str
    provider: str
    nodes: dict[str, int]
    """By provider and operator."""
    int8_convolutions: int | None
    """`None` where TensorRT hides them inside an engine of its own."""
    float_convolutions: int
    int8_products: int
    """Of matrices."""
    float_products: int


class MaxBatchCase(Training, frozen=True, kw_only=True, tag="max-batch"):
    SETTINGS = (*Training.SETTINGS, "memory_cap_bytes")

    memory_cap_bytes: int | None = None
    largest_batch: int | None = None
    limited_by: str | None = None
    """What the next batch size met."""
    memory_bytes: int | None = None
    """The device's, or the cap. Of the host's memory, it is at most a share of what was free."""


class Scores(Frozen, frozen=True, kw_only=True):
    """Over several classes, recall and F1 are their plain means."""

    name: str
    image_count: int
    accuracy_fraction: float
    recall_fraction: float | None
    f1_fraction: float


class Tier(Frozen, frozen=True, kw_only=True):
    name: str
    path: str
    weight: float
    guesses: tuple[tuple[int, int, int], ...] = ()
    """The true class, the predicted one, and how often."""
    unreadable_count: int = 0
    scores: Scores | None = None
    classes: tuple[Scores, ...] = ()


class AccuracyCase(ModelCase, frozen=True, kw_only=True, tag="accuracy"):
    SETTINGS = (*ModelCase.SETTINGS, "weights")

    weights: str
    tiers: tuple[Tier, ...] = ()
    class_names: tuple[tuple[int, str], ...] = ()
    scores: Scores | None = None
    """The tiers', by their weights."""
    lost_accuracy_fraction: float | None = None
    """Against fp32, in the same run."""
    uncalibrated_classes: tuple[str, ...] | None = None
    runtime: Runtime | None = None


class ScalingCase(ModelCase, frozen=True, kw_only=True, tag="scaling"):
    """`batch_size` is each rank's in weak scaling, and is shared out among them in strong."""

    SETTINGS = (*ModelCase.SETTINGS, "strategy", "scaling", "ranks")

    strategy: Strategy
    scaling: Scaling
    ranks: int
    backend: str | None = None
    is_channels_last: bool | None = None
    step_s: float | None = None
    speed_up: float | None = None
    efficiency_fraction: float | None = None
    """Like the speed-up, against the fewest ranks that ran."""
    communication_fraction: float | None = None
    """What is lost against the same ranks, all at once, each training alone."""
    checkpoint_s: float | None = None
    recovery_s: float | None = None
    """From a rank's SIGKILL to the end of the first step after the checkpoint is loaded."""
    recovery_error: str | None = None

    def _words(self) -> dict[str, object]:
        own = {"strategy": self.strategy, "scaling": self.scaling, "ranks": f"× {self.ranks}"}
        return super()._words() | own


class SoakPoint(Frozen, frozen=True, kw_only=True):
    time_s: float
    samples_per_s: float
    host_memory_bytes: int | None
    device_memory_bytes: int | None
    temperature_c: float | None = None
    power_w: float | None = None
    throttled_fraction: float | None = None
    cpu_reference_s: float | None = field(default=None, name="yardstick_s")


class Slope(Frozen, frozen=True, kw_only=True):
    series: str
    """A field of the points."""
    mean: float
    per_hour: float
    interval: Interval


class SoakCase(Training, frozen=True, kw_only=True, tag="soak"):
    SETTINGS = (*Training.SETTINGS, "planned_s")

    planned_s: float
    points: tuple[SoakPoint, ...] = ()
    slopes: tuple[Slope, ...] = ()

    @property
    def is_finished(self) -> bool:
        return super().is_finished and self.warm_up_steps is not None  # its worker's last word


Benchmark = TrainCase | InferCase | MaxBatchCase | AccuracyCase | ScalingCase | SoakCase
