import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from iopath_bench.bench.record.models import BenchKind, Mode, Scaling, Strategy
from iopath_bench.bench.record.operators import Dtype
from iopath_bench.core import units
from iopath_bench.core.settings import (
    Count,
    Device,
    Fraction,
    Option,
    Options,
    Seconds,
    Seed,
    Table,
    Window,
)
from iopath_bench.data.record import Framework
from iopath_bench.models.record import Precision

SECRET_IN_ADDRESS = (
    "the server's address holds a password or a query, which would be recorded; "
    "put the key in OPENAI_API_KEY"
)
Size = Annotated[int, Meta(ge=1, le=2**24)]
Deviation = Annotated[int, Meta(ge=0, le=2**24)]
Weight = Annotated[float, Meta(gt=0, le=1e6)]
Ranks = Annotated[int, Meta(ge=1, le=64)]
Concurrency = Annotated[int, Meta(ge=1, le=16_384)]
Resume = Annotated[
    str | Path | None, Option("Keep the cases that this interrupted run had finished.", "RECORD")
]
_TIMED = ("train", "infer", "scaling", "soak")


def holds_a_secret(url: str) -> bool:
    return any(mark in url for mark in "@?#")


def _pairs(text: str) -> dict[str, str]:
    pairs = [part.split("=", 1) for part in text.split(",") if part.strip()]
    if any(len(pair) < 2 for pair in pairs):
        raise ValueError("it takes NAME=VALUE,NAME=VALUE")
    return {name.strip(): value.strip() for name, value in pairs}


def _weights(text: str) -> dict[str, float]:
    return {name: units.parse_number(weight) for name, weight in _pairs(text).items()}


def _limits(text: str) -> dict[str, float]:
    return {name: units.parse_duration(limit) for name, limit in _pairs(text).items()}


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        return {**json.loads(text)}
    raise ValueError("""it takes a JSON object, such as '{"temperature": 0}'""")


class Matrix(Table, frozen=True):
    """Every combination is a case. An empty list leaves it to the model and the device."""

    models: Annotated[
        tuple[str, ...],
        Option("From the catalog, torchvision or timm; or FILE.py:FUNCTION.", "NAME", "model"),
    ] = ()
    frameworks: Annotated[
        tuple[Framework, ...], Option("{choices} (Keras).", "NAME", "framework", only=("train",))
    ] = ()
    modes: Annotated[
        tuple[Mode, ...],
        Option("{choices} (only to train).", "MODE", "mode", only=("train", "max-batch", "soak")),
    ] = ()
    precisions: Annotated[
        tuple[Precision, ...], Option("{choices} (only to infer).", "NAME", "precision")
    ] = ()
    batch_sizes: Annotated[
        tuple[Size, ...],
        Option("For each rank, except in strong scaling.", "N", "batch_size", only=_TIMED),
    ] = ()
    input_sizes: Annotated[
        tuple[Size, ...],
        Option(
            "An image's edge, or a text's length.",
            keyword="input_size",
            flags=("--input-size", "--resolution"),
            only=(*_TIMED, "max-batch"),
        ),
    ] = ()
    """In a profile, for image classifiers alone. The flag sets it for any model."""
    compiled: Annotated[
        tuple[bool, ...],
        Option(
            "Run each case also through torch.compile, or Keras's XLA.",
            flags=("--compile",),
            const=(False, True),
            only=("train",),
        ),
    ] = ()
    accumulations: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=4096)], ...],
        Option("Batches in each step of the optimiser.", "N", "accumulation", only=("train",)),
    ] = ()
    ranks: Annotated[
        tuple[Ranks, ...],
        Option("Processes, each with a GPU. With none, on the CPU.", only=("train", "scaling")),
    ] = ()
    strategies: Annotated[
        tuple[Strategy, ...],
        Option("{choices}.", "NAME", "strategy", only=("scaling",)),
    ] = ()
    scalings: Annotated[
        tuple[Scaling, ...],
        Option(
            "weak gives each rank the batch; strong splits it.",
            "KIND",
            "scaling",
            only=("scaling",),
        ),
    ] = ()


class SuiteEntry(Matrix, frozen=True, kw_only=True):
    """It also takes the lists of [bench.train]."""

    kind: Literal[BenchKind, "ops", "llm"]
    enabled: bool = True


DEFAULT_SUITE = {
    "training": SuiteEntry(kind="train", models=("resnet50", "vit-b-16", "bert-large")),
    "inference": SuiteEntry(kind="infer", models=("resnet50",), batch_sizes=(1, 32)),
}


class AccuracySettings(Matrix, frozen=True):
    data: Annotated[
        str | None,
        Option(
            "A folder for each class; or for each tier, with those inside.", "DIR", names="file"
        ),
    ] = None
    tiers: Annotated[
        dict[str, Weight],
        Option("The folders of the data, and their weights.", "NAME=WEIGHT,…", parse=_weights),
    ] = field(default_factory={"standard": 0.5, "production": 0.3, "edge": 0.2}.copy)
    weights: Annotated[
        str | None,
        Option("timm's name for them, or a checkpoint.", "NAME|FILE", unset="the catalog's"),
    ] = None
    classes: Annotated[
        str | None,
        Option("A name a line, in the model's order.", "FILE", unset="ImageNet-1k's", names="file"),
    ] = None
    calibration: Annotated[
        str | None, Option("Class folders for int8.", "DIR", unset="the first tier", names="file")
    ] = None
    calibration_images: Count = 1000
    warn_lost_fraction: Fraction = 0.01
    """Of accuracy, against fp32."""


class OpSettings(Table, frozen=True):
    ops: Annotated[
        tuple[str, ...], Option("Such as gemm or all_reduce.", "NAME", "op", unset="all")
    ] = ()
    dtypes: Annotated[
        tuple[Dtype, ...], Option("{choices}.", "NAME", "dtype", unset="float32,bfloat16")
    ] = ()
    workloads: Annotated[
        tuple[str, ...],
        Option("xpu-perf's JSON, in place of iopath's shapes.", "FILE", "workload", names="file"),
    ] = ()
    ranks: Annotated[
        tuple[Ranks, ...], Option("For the collectives.", unset="every GPU, or 2 on a CPU")
    ] = ()
    case_s: Seconds = 0.1
    """Of repeats, for each case."""


class LlmSettings(Table, frozen=True, rename={"max_concurrency": "most_concurrency"}):
    """Each of llmperf's flags works too, as an option's second name where they differ."""

    base_url: Annotated[
        str | None, Option("Any key is read from OPENAI_API_KEY.", "URL", unset="OPENAI_API_BASE")
    ] = None
    model: Annotated[str | None, Option("To ask for.", "NAME", unset="the server's first")] = None
    input_tokens: Annotated[
        Size, Option("In a prompt.", flags=("--input-tokens", "--mean-input-tokens"))
    ] = 550
    input_tokens_deviation: Annotated[
        Deviation, Option("Their standard deviation.", flags=("--stddev-input-tokens",))
    ] = 0
    output_tokens: Annotated[
        Size, Option("In an answer.", flags=("--output-tokens", "--mean-output-tokens"))
    ] = 150
    output_tokens_deviation: Annotated[
        Deviation, Option("Their standard deviation.", flags=("--stddev-output-tokens",))
    ] = 0
    requests: Annotated[
        int,
        Meta(ge=1, le=200_000),
        Option("For each load.", flags=("--requests", "--max-num-completed-requests")),
    ] = 150
    concurrencies: Annotated[
        tuple[Concurrency, ...],
        Meta(min_length=1),
        Option(
            "A closed loop for each.",
            keyword="concurrency",
            flags=("--concurrency", "--num-concurrent-requests"),
        ),
    ] = (10,)
    rates: Annotated[
        tuple[Annotated[float, Meta(ge=1e-3, le=1e5)], ...],
        Option("Or an open loop for each, in requests/s.", "R", "rate"),
    ] = ()
    sweep: Annotated[bool, Option("Or double the concurrency, until the knee is found.")] = False
    max_concurrency: Concurrency = 512
    """Of a sweep."""
    goodput_s: Annotated[
        dict[Literal["ttft", "tpot", "e2e"], Seconds],
        Option("Such as ttft=2s,tpot=100ms,e2e=20s.", "LIMITS", parse=_limits),
    ] = field(default_factory=dict)
    time_limit_s: Annotated[
        Seconds | None, Option("For each load.", "TIME", flags=("--timeout",))
    ] = None
    stall_timeout_s: Annotated[Seconds, Option("For a request's next token.", "TIME")] = 120.0
    seed: Annotated[
        int | None, Option("Repeat the prompts.", unset="fresh ones, which no prefix cache has")
    ] = None
    sampling: Annotated[
        dict[str, Any],
        Option(
            "Added to each request.",
            "JSON",
            flags=("--additional-sampling-params",),
            parse=_json_object,
        ),
    ] = field(default_factory=dict)
    fail_error_fraction: Fraction = 0.05
    """Fewer failed requests only warn."""

    def __post_init__(self) -> None:
        if holds_a_secret(self.base_url or ""):
            raise ValueError(SECRET_IN_ADDRESS)


_RESNET = ("resnet50",)
_PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16", "bf16", "int8")


class BenchSettings(
    Table, frozen=True, rename={"max_batch": "max-batch", "max_batch_size": "most_batch"}
):
    input_path: Annotated[
        bool, Option("Also see whether this node's loader and disk can keep up.", only=("train",))
    ] = True
    memory_cap_bytes: Annotated[
        int, Meta(ge=2**24, le=2**50), Option("On a CPU alone.", "SIZE", only=("max-batch",))
    ] = 4_000_000_000
    recovery: Annotated[
        bool, Option("Also kill a rank, and time the recovery.", only=("scaling",))
    ] = True
    soak_s: Annotated[
        float, Meta(ge=1, le=1e8), Option("Such as 2h or 3d.", "TIME", "duration", only=("soak",))
    ] = 600.0
    device: Device = "auto"
    price: Annotated[
        Weight | None, Option("What one GPU costs for an hour.", "AMOUNT", only=_TIMED)
    ] = None
    lock_clocks_hz: Annotated[
        Annotated[float, Meta(ge=1e7, le=1e10)] | None,
        Option(
            "Hold the GPUs' clocks there, and undo it afterwards. It needs root.",
            "MHZ",
            parse=lambda megahertz: units.parse_integer(megahertz) * 1e6,
            only=_TIMED,
        ),
    ] = None
    seed: Seed = 0
    repeats: Annotated[int, Meta(ge=1, le=100)] = 3
    """Timed windows of one case."""
    window: Window = Window(1.5, 3.0)
    precision_fraction: Fraction = 0.01
    """A window ends early once its 95% interval is this tight."""
    train_warm_up_steps: Count = 10
    infer_warm_up_steps: Count = 100
    warm_up_s: Seconds = 10.0
    """Cuts a warm-up short, as on a CPU. The record says so."""
    retries: Annotated[int, Meta(ge=0, le=10)] = 1
    """Of a case whose repeats disagree."""
    warn_spread_fraction: Fraction = 0.05
    warn_temperature_swing_c: Weight = 5.0
    stall_timeout_s: Seconds = 900.0
    """A first step can compile for this long."""
    max_batch_size: Size = 2**20
    """Where max-batch stops."""
    leak_bytes: Count = 16_000_000
    """Steady growth below this, over a whole soak, is no leak."""

    train: Matrix = Matrix(_RESNET)
    infer: Matrix = Matrix(
        _RESNET, precisions=_PRECISIONS, batch_sizes=(1, 8, 32), input_sizes=(224, 384)
    )
    max_batch: Matrix = Matrix(_RESNET)
    accuracy: AccuracySettings = AccuracySettings(_RESNET, precisions=_PRECISIONS)
    scaling: Matrix = Matrix(_RESNET, strategies=("ddp",), scalings=("weak", "strong"))
    soak: Matrix = Matrix(_RESNET)
    ops: OpSettings = OpSettings()
    llm: LlmSettings = LlmSettings()

    def matrix(self, kind: str) -> Matrix:
        matrix: Matrix = getattr(self, kind.replace("-", "_"))
        return matrix


class BenchOptions(Options, frozen=True):
    """How fast is this hardware on this work? Every combination of the lists is a case."""

    tables = ("bench.{kind}", "bench")
    positional = ("kind", "model")
    kinds: ClassVar = {
        "train": "Training: its rate, memory and TFLOPS, and whether the input can sustain it.",
        "infer": "Inference: its rate, latency and cold start, by batch, resolution and precision.",
        "max-batch": "The largest batch that trains, and its memory.",
        "accuracy": "Accuracy, recall and F1 with trained weights, and what each precision loses.",
        "scaling": "Training on more and more ranks, and recovering from the loss of one.",
        "soak": "Training for a long time: slowdown, temperature, throttling and memory leaks.",
    }

    kind: Annotated[BenchKind, Option("The benchmark.", given_as=None)]
    data: Annotated[
        str | Path | None,
        Option(
            "The input path's dataset.", "DIR", unset="generated", names="file", only=("train",)
        ),
    ] = None
    trace: Annotated[
        str | Path | None,
        Option(
            "Save a profiler's trace; show the top kernels.", "FILE", names="file", only=("train",)
        ),
    ] = None
    resume: Resume = None


class OpsOptions(Options, frozen=True):
    """Single operators, copies and collectives: their speed, and what bounds each."""

    tables = ("bench.ops", "bench.device")
    positional = ("op",)

    xpu_perf_csv: Annotated[
        str | Path | None, Option("Also write xpu-perf's CSV for each operator.", "DIR")
    ] = None


class LlmOptions(Options, frozen=True):
    """An OpenAI-compatible server under load: its token timings, throughput and errors."""

    tables = ("bench.llm",)
    positional = ("base_url",)

    results_dir: Annotated[
        str | Path | None, Option("Also write llmperf's two files there.", "DIR")
    ] = None
    metadata: Annotated[
        dict[str, str] | None, Option("For those files alone.", "K=V,…", parse=_pairs)
    ] = None
    llm_api: Annotated[Literal["openai"], Option("The only one that iopath speaks.")] = "openai"
