"""Repeats some work on a thread, while a trial is timed."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Repeats:
    count: int = 0
    wall_s: float = 0
    cpu_s: float = 0


@contextmanager
def repeating(work: Callable[[], object]) -> Iterator[Repeats]:
    """The totals are final once the block has ended, and count at least one go."""
    repeats, stop = Repeats(), threading.Event()

    def repeat() -> None:
        began_s, began_cpu_s = time.monotonic(), time.thread_time()
        while not repeats.count or not stop.is_set():
            work()
            repeats.count += 1
        repeats.wall_s, repeats.cpu_s = time.monotonic() - began_s, time.thread_time() - began_cpu_s

    with ThreadPoolExecutor(1) as thread:
        thread.submit(work).result()  # the first go compiles and allocates
        under_way = thread.submit(repeat)
        try:
            yield repeats
        finally:
            stop.set()
        under_way.result()
