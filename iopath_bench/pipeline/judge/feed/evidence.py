from collections.abc import Sequence
from statistics import fmean

from iopath_bench.system.sampling.totals import evidence_for

__all__ = ["evidence_for", "mean"]


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
