from collections.abc import Callable


def largest(fits: Callable[[int], bool], *, start: int, stride: int, most: int) -> int:
    """The largest count that fits, or 0. It strides out from `start`, doubling, then bisects."""
    good, bad, trying = 0, most + 1, min(start, most)
    while bad - good > 1:
        if fits(trying):
            good, further = trying, trying + stride
        else:
            bad, further = trying, trying - stride
        is_bracketed = good > 0 and bad <= most
        trying = (good + bad) // 2 if is_bracketed else min(max(further, 1), most)
        stride *= 2
    return good
