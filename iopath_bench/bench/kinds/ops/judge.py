"""What bounds each operator, and whether its result and its speed can be believed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from iopath_bench.bench.catalog.accelerators import find_accelerator
from iopath_bench.bench.catalog.operators import FAMILIES, MATMULS, OVER_A_LINK
from iopath_bench.bench.judge import tally
from iopath_bench.bench.record.operators import PRECISIONS, Bound, OpCase
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Figure, Noise

_LAUNCH_BOUND_SHARE = 0.5
_SLOWDOWNS = {"hardware-slowdown", "software-thermal", "hardware-thermal", "power-brake"}
_MIN_READ_BYTES, _MIN_LINK_BYTES = 2**16, 2**20
_MIN_KERNEL_S = 10e-6  # about what the two timing events and an empty kernel take, twice over
_MAX_LAUNCHES_IN_A_SHORT_KERNEL, _MIN_STALL_RATIO = 4, 1.5
_MIN_FLOPS_PER_BYTE = 10  # of an operator that is known by its arithmetic


@dataclass(frozen=True)
class Roofs:
    """The most that a device can compute and move: its vendor's figures, or else its own best."""

    flops_per_s: dict[str, float]
    """By dtype."""
    bytes_per_s: float | None
    are_vendors: bool
    are_independent: bool = True
    """False where only matrix products ran, and so set both roofs."""


def roofs_of(cases: Sequence[OpCase]) -> Roofs:
    local = [one for one in cases if one.latency_s and one.op not in OVER_A_LINK]
    products = [one for one in local if one.op in MATMULS]
    dtypes = dict.fromkeys(case.dtype for case in products)
    if card := find_accelerator(local[0].device_name if local else None):
        peaks = {
            one: tflops * 1e12 for one in dtypes if (tflops := card.tflops.get(PRECISIONS[one]))
        }
        return Roofs(peaks, card.memory_bytes_per_s, are_vendors=True)
    best = {one: max(c.flops_per_s or 0 for c in products if c.dtype == one) for one in dtypes}
    bandwidth = max((case.bytes_per_s or 0 for case in local), default=None)
    return Roofs(best, bandwidth, are_vendors=False, are_independent=len(local) > len(products))


def with_bounds(cases: Sequence[OpCase]) -> list[OpCase]:
    rated = [_with_rates(case) for case in cases]
    roofs = roofs_of(rated)
    return [_bounded(case, roofs) for case in rated]


def _with_rates(case: OpCase) -> OpCase:
    if not case.latency_s or case.arguments.get("world_size") == 1:  # one rank moves nothing
        return case
    flops_per_s = case.flops / case.latency_s if case.flops else None
    return replace(case, bytes_per_s=case.moved_bytes / case.latency_s, flops_per_s=flops_per_s)


def _bounded(case: OpCase, roofs: Roofs) -> OpCase:
    if not (case.bytes_per_s and case.latency_s):
        return case
    if case.op in OVER_A_LINK:
        return replace(case, bound="launch" if case.moved_bytes < _MIN_LINK_BYTES else "link")
    shares: dict[Bound, float] = {}
    if roofs.bytes_per_s:
        shares["memory"] = case.bytes_per_s / roofs.bytes_per_s
    if case.op in MATMULS and case.flops_per_s and (roof := roofs.flops_per_s.get(case.dtype)):
        shares["compute"] = case.flops_per_s / roof
    bound = max(shares, key=shares.__getitem__) if shares and roofs.are_independent else None
    if (
        (case.launch_s or 0) >= _LAUNCH_BOUND_SHARE * case.latency_s
        or (case.read_bytes or 0) < _MIN_READ_BYTES
        or (case.device != "cpu" and case.latency_s < _MIN_KERNEL_S)
    ):
        bound = "launch"
    share = max(shares.values()) if shares and roofs.are_vendors else None
    return replace(case, bound=bound, peak_fraction=share)


def findings(case: OpCase, _settings: BenchSettings) -> Iterator[Finding]:
    if case.error:
        yield Finding("ops.error", "unknown", case.label, case.error)
    elif case.is_correct is False:
        gap = "not finite" if case.relative_error is None else f"off by {case.relative_error:.2g}"
        fix = "run it again, and `iopath audit`: a device that computes wrongly must be replaced."
        yield Finding("ops.wrong-result", "fail", case.label, f"its result is {gap}.", fix)
    elif (share := case.peak_fraction or 0) > 1:
        message = f"it reads {units.percent(share)} of the vendor's peak."
        fix = "its data probably came from a cache: try a larger shape."
        yield Finding("ops.beyond-peak", "warn", case.label, message, fix)


def summary(cases: Sequence[OpCase], _settings: BenchSettings) -> Iterator[Finding]:
    seen = [case.telemetry for case in cases if case.telemetry]
    if any(one.other_gpu_processes for one in seen):
        message = "another process used it, so its rates may read low."
        yield Finding("ops.shared-gpu", "warn", "GPU", message)
    if any(_SLOWDOWNS.intersection(one.throttles or ()) for one in seen):
        message = "temperature or power throttled it, so its rates may read low."
        yield Finding("ops.throttled", "warn", "GPU", message)
    if unknown := sorted({case.op for case in cases} - FAMILIES.keys()):
        yield Finding("ops.unknown", "warn", "workload", f"iopath has no {units.series(unknown)}.")
    yield tally("ops.measured", "ops", cases)


def figures(case: OpCase) -> Iterator[Figure]:
    """What bounds it differs between cards and runs, so its shape picks the figure to compare."""
    # One that shows only the cost of a launch varies as a tail does, which is room enough.
    is_tail = case.bound == "launch" or _waited_for_the_host(case)
    noise: Noise = "copy" if case.device_name else "loading" if is_tail else "cpu_operator"
    if case.arguments.get("pageable") and not is_tail:  # a core stages it, and sets its speed
        noise = "cpu_operator"
    is_arithmetic = (case.flops or 0) > _MIN_FLOPS_PER_BYTE * case.moved_bytes
    compared = "flops_per_s" if is_arithmetic else "bytes_per_s"
    for field in ("flops_per_s", "bytes_per_s", "latency_s"):
        if value := getattr(case, field):
            figure = Figure(f"op_{field}", value, case.subject, "", None, case.spread_fraction or 0)
            yield figure._replace(noise=noise, is_tail=is_tail) if field == compared else figure


def _waited_for_the_host(case: OpCase) -> bool:
    """A kernel that is barely longer than its launch shows the host's stalls in its slow calls."""
    if not (case.device_name and case.p10_s and case.p90_s and case.launch_s):
        return False
    is_short = case.p10_s < _MAX_LAUNCHES_IN_A_SHORT_KERNEL * case.launch_s
    return is_short and case.p90_s > _MIN_STALL_RATIO * case.p10_s
