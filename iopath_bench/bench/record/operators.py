"""One operator, at one shape and type."""

from typing import Literal

from iopath_bench.bench.record.cases import Case
from iopath_bench.models.record import Precision

Dtype = Literal["float32", "tfloat32", "float16", "bfloat16", "int8"]
Bound = Literal["compute", "memory", "launch", "link"]
PRECISIONS: dict[str, Precision] = {
    "float32": "fp32",
    "tfloat32": "tf32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "int8": "int8",
}


class OpCase(Case, frozen=True, kw_only=True, tag="ops"):
    SETTINGS = ("op", "device", "dtype", "arguments")

    op: str
    device: str
    dtype: str
    arguments: dict[str, int | str]
    """By xpu-perf's names."""

    latency_s: float | None = None
    """The mean. On a GPU it is the kernels' own time; of a collective, the slowest rank's."""
    p10_s: float | None = None
    p90_s: float | None = None
    repeats: int | None = None
    launch_s: float | None = None
    """The host's time for one call. On a CPU, that of the same call on next to no data."""
    read_bytes: int | None = None
    write_bytes: int | None = None
    flops: int | None = None
    relative_error: float | None = None
    """The largest gap from a float64 reference, as a share of that reference's largest value."""
    is_correct: bool | None = None
    rank_latencies_s: tuple[float, ...] = ()
    bus_bytes: float | None = None
    """Of a collective: what crosses each rank's link."""

    bytes_per_s: float | None = None
    flops_per_s: float | None = None
    peak_fraction: float | None = None
    """Of the vendor's peak for what bounds it."""
    bound: Bound | None = None

    @property
    def shape(self) -> str:
        sizes = [str(value) for name, value in self.arguments.items() if name not in _NOT_SIZES]
        given = self.arguments.get
        more = [text.format(given(name)) for name, text in _NOT_SIZES.items() if given(name)]
        return " ".join(["×".join(sizes), *more])

    @property
    def label(self) -> str:
        return f"{self.op} {self.dtype} {self.shape}"

    @property
    def subject(self) -> str:
        return f"{self.label} on {self.device}"

    @property
    def identity(self) -> tuple[object, ...]:
        """An argument that iopath lacks is not in `arguments`, but only in why it was skipped."""
        return self.kind, str(self.settings), None if self.attempts else self.skipped

    @property
    def moved_bytes(self) -> int:
        return (self.read_bytes or 0) + (self.write_bytes or 0)

    @property
    def spread_fraction(self) -> float | None:
        if self.latency_s and self.p10_s and self.p90_s:
            return (self.p90_s - self.p10_s) / 2 / self.latency_s
        return None


_NOT_SIZES = {
    "dst_dtype": "to {}",
    "pageable": "pageable",
    "world_size": "on {}",
    "cache_len": "after {}",
}
