"""Times a fixed piece of work, since a shared host's cores change speed with no sign in /proc."""

import time
import zlib

_TEXT = b"".join(b"%d" % (number * number) for number in range(1500))


def yardstick_s() -> float | None:
    """CPU time, a few tenths of a millisecond. `None` where the clock is too coarse for that."""
    zlib.compress(_TEXT)  # into the caches
    began_s = time.thread_time()
    zlib.compress(_TEXT)
    return round(time.thread_time() - began_s, 7) or None
