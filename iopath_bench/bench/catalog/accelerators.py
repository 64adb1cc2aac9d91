"""The vendors' peak rates."""

import re
from functools import cache
from pathlib import Path

from iopath_bench.core.catalog import Entry, read_entry
from iopath_bench.models.record import Precision


class Accelerator(Entry, frozen=True, kw_only=True):
    names: str
    """A regular expression for the whole name: a part would take an A100 for an A10."""
    tflops: dict[Precision, float]
    memory_bytes_per_s: float


@cache
def _all() -> dict[str, Accelerator]:
    return read_entry(Path(__file__).with_suffix(".toml"), dict[str, Accelerator])


def find_accelerator(device_name: str | None) -> Accelerator | None:
    """An unknown card, or a MIG slice of a known one, has no peak."""
    name = re.sub(r"^(NVIDIA|AMD|Tesla) ", "", device_name or "")
    return next((one for one in _all().values() if re.fullmatch(one.names, name)), None)


def peak_flops_per_s(device_name: str | None, precision: Precision) -> float | None:
    accelerator = find_accelerator(device_name)
    tflops = accelerator.tflops.get(precision) if accelerator else None
    return tflops and tflops * 1e12
