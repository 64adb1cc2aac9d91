"""An operator that is ready to be timed, and checked."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from iopath_bench.bench.record.operators import PRECISIONS
from iopath_bench.models.device import DTYPES, Device


@dataclass(frozen=True, kw_only=True)
class Prepared:
    run: Callable[[], Tensor]
    compare: Callable[[Tensor], tuple[Tensor, Tensor]]
    """From its result, a part of that and what the part should be."""
    read_bytes: int
    write_bytes: int
    flops: int = 0
    bus_bytes: float | None = None


def dtype_of(name: str) -> torch.dtype:
    return torch.int8 if name == "int8" else DTYPES[PRECISIONS[name]]


def random(shape: tuple[int, ...], dtype: str, device: Device, *, positive: bool = False) -> Tensor:
    """Zeros would draw less power, and so run at higher clocks."""
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8, device=device.target)
    values = torch.empty(shape, dtype=dtype_of(dtype), device=device.target)
    return values.uniform_(0.5, 2) if positive else values.normal_()


def exact(tensor: Tensor) -> Tensor:
    """The reference is worked out on the host, where a faulty device cannot agree with itself."""
    return tensor.cpu().double()


def some_of(count: int) -> list[int]:
    """Spread evenly, with the first and the last."""
    return sorted({round(step * (count - 1) / 15) for step in range(16)})
