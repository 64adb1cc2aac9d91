"""What a profile may say of the benchmarks."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from iopath_bench.bench.record.models import BenchKind, Mode, Scaling, Strategy
from iopath_bench.bench.record.operators import Dtype
from iopath_bench.core.settings import Count, Fraction, Seconds, Table, Window
from iopath_bench.data.record import Framework
from iopath_bench.models.record import Precision

SECRET_IN_ADDRESS = (
    "the server's address holds a password or a query, which would be recorded; "
    "put the key in OPENAI_API_KEY"
)
Size = Annotated[int, Meta(ge=1, le=2**24)]
Weight = Annotated[float, Meta(gt=0, le=1e6)]


def holds_a_secret(url: str) -> bool:
    return any(mark in url for mark in "@?#")


class Matrix(Table, frozen=True, kw_only=True):
    """Every combination is a case. An empty list leaves it to the model and the device."""

    models: tuple[str, ...] = ()
    frameworks: tuple[Framework, ...] = ()
    modes: tuple[Mode, ...] = ()
    precisions: tuple[Precision, ...] = ()
    batch_sizes: tuple[Size, ...] = ()
    input_sizes: tuple[Size, ...] = ()
    compiled: tuple[bool, ...] = ()
    accumulations: tuple[Annotated[int, Meta(ge=1, le=4096)], ...] = ()
    ranks: tuple[Annotated[int, Meta(ge=1, le=64)], ...] = ()
    strategies: tuple[Strategy, ...] = ()
    scalings: tuple[Scaling, ...] = ()


class SuiteEntry(Matrix, frozen=True, kw_only=True):
    kind: BenchKind | Literal["ops", "llm"]
    enabled: bool = True


class AccuracySettings(Matrix, frozen=True, kw_only=True):
    data: str | None = None
    tiers: dict[str, Weight]
    weights: str | None = None
    classes: str | None = None
    calibration: str | None = None
    calibration_images: Count
    warn_lost_fraction: Fraction


class OpSettings(Table, frozen=True, kw_only=True):
    ops: tuple[str, ...]
    dtypes: tuple[Dtype, ...]
    workloads: tuple[str, ...]
    ranks: tuple[Annotated[int, Meta(ge=1, le=64)], ...]
    case_s: Seconds


class LlmSettings(Table, frozen=True, kw_only=True):
    base_url: str | None = None
    model: str | None = None
    input_tokens: Size
    input_tokens_deviation: Annotated[int, Meta(ge=0, le=2**24)]
    output_tokens: Size
    output_tokens_deviation: Annotated[int, Meta(ge=0, le=2**24)]
    requests: Annotated[int, Meta(ge=1, le=200_000)]
    concurrencies: Annotated[tuple[Annotated[int, Meta(ge=1, le=16_384)], ...], Meta(min_length=1)]
    rates: tuple[Annotated[float, Meta(ge=1e-3, le=1e5)], ...]
    sweep: bool
    most_concurrency: Annotated[int, Meta(ge=1, le=16_384)]
    time_limit_s: Seconds | None = None
    stall_timeout_s: Seconds
    seed: int | None = None
    sampling: dict[str, Any]
    goodput_s: dict[Literal["ttft", "tpot", "e2e"], Seconds]
    fail_error_fraction: Fraction

    def __post_init__(self) -> None:
        if holds_a_secret(self.base_url or ""):
            raise ValueError(SECRET_IN_ADDRESS)


class BenchSettings(Table, frozen=True, kw_only=True, rename={"max_batch": "max-batch"}):
    device: Literal["auto", "cpu"]
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    repeats: Annotated[int, Meta(ge=1, le=100)]
    window: Window
    precision_fraction: Fraction
    train_warm_up_steps: Count
    infer_warm_up_steps: Count
    warm_up_s: Seconds
    retries: Annotated[int, Meta(ge=0, le=10)]
    warn_spread_fraction: Fraction
    warn_temperature_swing_c: Weight
    stall_timeout_s: Seconds
    price: Weight | None = None
    lock_clocks_hz: Annotated[float, Meta(ge=1e7, le=1e10)] | None = None
    input_path: bool
    memory_cap_bytes: Annotated[int, Meta(ge=2**24, le=2**50)]
    most_batch: Size
    recovery: bool
    soak_s: Annotated[float, Meta(ge=1, le=1e8)]
    leak_bytes: Count

    train: Matrix
    infer: Matrix
    max_batch: Matrix
    accuracy: AccuracySettings
    scaling: Matrix
    soak: Matrix
    ops: OpSettings
    llm: LlmSettings

    def matrix(self, kind: str) -> Matrix:
        matrix: Matrix = getattr(self, kind.replace("-", "_"))
        return matrix
