from collections.abc import Callable


def largest(fits: Callable[[int], bool], *, start: int, stride: int, limit: int) -> int:
    """The largest count that fits, or 0. It strides out from `start`, doubling, then bisects."""
    good, bad, trying = 0, limit + 1, min(start, limit)
    while bad - good > 1:
        if fits(trying):
            good, further = trying, trying + stride
        else:
            bad, further = trying, trying - stride
        is_bracketed = good > 0 and bad <= limit
        trying = (good + bad) // 2 if is_bracketed else min(max(further, 1), limit)
        stride *= 2
    return good
