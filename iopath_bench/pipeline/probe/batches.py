"""How many samples a batch holds. None of the job's own code is called to find out."""

from __future__ import annotations

from typing import Any

_ARRAY_PACKAGES = ("torch", "torchvision", "numpy", "tensorflow")


def leading_size(batch: Any) -> int | None:
    """Of the first array in it."""
    if type(batch).__module__.partition(".")[0] in _ARRAY_PACKAGES:
        shape: Any = getattr(batch, "shape", ())
        return int(shape[0]) if len(shape) else None
    parts = dict.values(batch) if isinstance(batch, dict) else batch
    if isinstance(batch, (dict, list, tuple)):
        return next(filter(None, map(leading_size, parts)), None)
    return None


class SampleCounter:
    def __init__(self, batch_size: int | None) -> None:
        self._batch_size = batch_size
        self._samples_lead = batch_size is None

    def __call__(self, batch: Any) -> int | None:
        """An epoch's last batch can be short, but the first axis can be time, and not samples."""
        size = leading_size(batch)
        self._samples_lead |= size == self._batch_size
        if self._batch_size is None or size is None:
            return self._batch_size or size
        return min(size, self._batch_size) if self._samples_lead else self._batch_size
