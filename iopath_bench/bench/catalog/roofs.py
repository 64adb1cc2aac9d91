"""The most that a device can compute and move: its vendor's figures, or else its own best."""

from collections.abc import Sequence
from dataclasses import dataclass

from iopath_bench.bench.catalog.accelerators import find_accelerator
from iopath_bench.bench.catalog.operators import FAMILIES
from iopath_bench.bench.record.operators import PRECISIONS, OpCase


@dataclass(frozen=True, kw_only=True)
class Roofs:
    flops_per_s: dict[str, float]
    """By dtype."""
    bytes_per_s: float | None
    are_vendors: bool
    is_whole: bool = True
    """False where no plain operator was run, so that a product alone would set both roofs."""


def roofs_of(cases: Sequence[OpCase]) -> Roofs:
    local = [
        c for c in cases if c.latency_s and FAMILIES.get(c.op) not in ("transfer", "collective")
    ]
    products = [case for case in local if FAMILIES.get(case.op) in ("gemm", "attention")]
    dtypes = dict.fromkeys(case.dtype for case in products)
    if accelerator := find_accelerator(local[0].device_name if local else None):
        peaks = {dtype: accelerator.tflops.get(PRECISIONS[dtype]) for dtype in dtypes}
        return Roofs(
            flops_per_s={dtype: tflops * 1e12 for dtype, tflops in peaks.items() if tflops},
            bytes_per_s=accelerator.memory_bytes_per_s,
            are_vendors=True,
        )
    return Roofs(
        flops_per_s={
            dtype: max(case.flops_per_s or 0 for case in products if case.dtype == dtype)
            for dtype in dtypes
        },
        bytes_per_s=max((case.bytes_per_s or 0 for case in local), default=None),
        are_vendors=False,
        is_whole=len(local) > len(products),
    )
