"""What bounds each operator, and whether its result and its speed can be believed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES
from iopath_bench.bench.catalog.roofs import Roofs, roofs_of
from iopath_bench.bench.record.operators import Bound, OpCase
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status

_LAUNCH_BOUND_SHARE = 0.5
_SLOWDOWNS = {"hardware-slowdown", "software-thermal", "hardware-thermal", "power-brake"}
_TINY_BYTES = 2**16
_SHORTEST_KERNEL_S = 10e-6  # about what the two timing events and an empty kernel take, twice over


def with_bounds(cases: Sequence[OpCase]) -> list[OpCase]:
    rated = [_with_rates(case) for case in cases]
    roofs = roofs_of(rated)
    return [_bounded(case, roofs) if case.bytes_per_s else case for case in rated]


def _with_rates(case: OpCase) -> OpCase:
    if not case.latency_s or case.arguments.get("world_size") == 1:  # one rank moves nothing
        return case
    moved = (case.read_bytes or 0) + (case.write_bytes or 0)
    flops_per_s = case.flops / case.latency_s if case.flops else None
    return replace(case, bytes_per_s=moved / case.latency_s, flops_per_s=flops_per_s)


def _bounded(case: OpCase, roofs: Roofs) -> OpCase:
    assert case.latency_s is not None
    family, is_on_a_gpu = FAMILIES[case.op], case.device != "cpu"
    if family in ("transfer", "collective"):
        is_small = (case.read_bytes or case.write_bytes or 0) < 2**20
        return replace(case, bound="launch" if is_small else "link")
    roof = roofs.flops_per_s.get(case.dtype) if family in ("gemm", "attention") else None
    shares: dict[Bound, float] = {}
    if roofs.bytes_per_s and case.bytes_per_s:
        shares["memory"] = case.bytes_per_s / roofs.bytes_per_s
    if roof and case.flops_per_s:
        shares["compute"] = case.flops_per_s / roof
    bound = max(shares, key=shares.__getitem__, default=None)
    if family in ("gemm", "attention") and not roofs.are_vendors and not roofs.is_whole:
        bound = None
    is_launch = (case.launch_s or 0) >= _LAUNCH_BOUND_SHARE * case.latency_s
    is_tiny = (case.read_bytes or 0) < _TINY_BYTES
    if is_launch or is_tiny or (is_on_a_gpu and case.latency_s < _SHORTEST_KERNEL_S):
        bound = "launch"
    share = max(shares.values()) if shares and roofs.are_vendors else None
    return replace(case, bound=bound, peak_fraction=share)


def operator_findings(cases: Sequence[OpCase]) -> Iterator[Finding]:
    def finding(case: OpCase, name: str, status: Status, message: str, fix: str | None) -> Finding:
        return Finding(
            id=f"ops.{name}", status=status, subject=case.label, message=message, fix=fix
        )

    for case in cases:
        if case.error:
            yield finding(case, "error", "unknown", case.error, None)
        elif case.is_correct is False:
            gap = (
                "not finite" if case.relative_error is None else f"off by {case.relative_error:.2g}"
            )
            fix = "run it again, and `iopath audit`: a device that computes wrongly must go back."
            yield finding(case, "wrong-result", "fail", f"its result is {gap}.", fix)
        elif (case.peak_fraction or 0) > 1:
            message = f"it reads {units.percent(case.peak_fraction or 0)} of the vendor's peak."
            yield finding(case, "beyond-peak", "warn", message, "a cache served it: try it larger.")
    seen = [case.telemetry for case in cases if case.telemetry]
    troubles = {
        "shared-gpu": any(one.other_gpu_processes for one in seen) and "another process used it",
        "throttled": any(set(one.throttles or ()) & _SLOWDOWNS for one in seen)
        and "heat or power slowed it",
    }
    for name, trouble in troubles.items():
        if trouble:
            message = f"{trouble}, so its rates may read low."
            yield Finding(id=f"ops.{name}", status="warn", subject="GPU", message=message)
    if unknown := sorted({case.op for case in cases if case.op not in FAMILIES}):
        message = f"iopath has no {units.series(unknown)}."
        yield Finding(id="ops.unknown", status="warn", subject="workload", message=message)
    ran = sum(case.has_run for case in cases)
    message = f"{ran} of {units.count(len(cases), 'case')} ran."
    yield Finding(
        id="ops.measured", status="pass" if ran else "unknown", subject="ops", message=message
    )
