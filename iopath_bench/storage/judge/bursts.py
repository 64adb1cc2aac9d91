"""Tells a rate that is running down, as burst credit and caches do, from one that will last."""

from statistics import fmean

from msgspec.structs import replace

from iopath_bench.storage.record import StorageResult

_MIN_SAMPLES = 5
_FADED_FRACTION = 0.7


def first_and_last_rates(result: StorageResult) -> tuple[float, float]:
    samples = result.samples_bytes_per_s
    third = round(len(samples) / 3)
    return fmean(samples[:third]), fmean(samples[-third:])


def is_fading(result: StorageResult) -> bool:
    if result.variation_fraction is None or len(result.samples_bytes_per_s) < _MIN_SAMPLES:
        return False
    first, last = first_and_last_rates(result)
    return last < _FADED_FRACTION * first


def after_fading(earlier: StorageResult, later: StorageResult) -> StorageResult:
    """The later run stands. If its rate is back where it began, the fall was only noise."""
    burst_bytes_per_s = earlier.burst_bytes_per_s or first_and_last_rates(earlier)[0]
    stayed_low = later.complete and later.bytes_per_s < _FADED_FRACTION * burst_bytes_per_s
    return replace(later, burst_bytes_per_s=burst_bytes_per_s) if stayed_low else later
