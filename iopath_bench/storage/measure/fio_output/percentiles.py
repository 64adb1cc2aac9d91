"""Whether a table of percentiles is all of one job and direction, which a cut can hide."""

from collections.abc import Mapping
from itertools import pairwise

_BUCKET_FRACTION = 0.15  # real tables end up to 6% past the most, and text is rounded
_UNDER_ONE = 0.5  # requests, with room for a rounded count
_LAST_BUCKET_S = 16  # anything slower is counted there


def is_one_table(
    table: Mapping[float, float], least: float, most: float | None, unit_s: float
) -> bool:
    """Its values rise, from the least time to the most. All are in a unit of `unit_s`."""
    values = [value for share, value in sorted(table.items()) if share]  # fio 2 pads with 0
    low = min(least * (1 - _BUCKET_FRACTION) - 1, _LAST_BUCKET_S / unit_s)
    high = float("inf") if most is None else most * (1 + _BUCKET_FRACTION) + 1
    return all(one <= other for one, other in pairwise([low, *values, high]))


def ends_too_low(table: Mapping[float, float], count: float, most: float, unit_s: float) -> bool:
    """Of few enough requests, the last percentile is the slowest one."""
    share, value = max(table.items(), default=(0, 0))
    is_the_slowest = share > 0 and 0 < count * (100 - share) / 100 < _UNDER_ONE
    return is_the_slowest and value + 1 < min(
        most * (1 - _BUCKET_FRACTION), _LAST_BUCKET_S / unit_s
    )
