"""Sets what glibc's malloc does with freed memory, which it otherwise decides as it goes."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def release_freed_memory() -> None:
    _set({_M_MMAP_THRESHOLD: 2**17, _M_ARENA_MAX: 1})


def keep_freed_memory() -> None:
    _set({_M_TRIM_THRESHOLD: 2**30, _M_MMAP_THRESHOLD: 2**25})  # the largest that it allows


def _set(options: dict[int, int]) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in options.items():
            mallopt(option, value)
