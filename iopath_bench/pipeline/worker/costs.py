"""What one sample costs each loader in CPU time. Predictions rest on the ratios of these."""

import multiprocessing
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean

from iopath_bench.data.messages import Files
from iopath_bench.data.sources import size_of
from iopath_bench.process.failures import explain
from iopath_bench.process.malloc import keep_freed_memory
from iopath_bench.process.messages import Failed

_TURN_S = 0.015  # the ratios scatter twice as much with turns four times as long
_MIN_CPU_FRACTION, _MAX_STRETCH = 0.75, 3  # of the time allowed

Makers = Mapping[str, Callable[[], Callable[[], object]]]
"""By loader: what builds a function that makes one batch."""

_inherited: Makers = {}


def in_typical_batches(files: Files, batch_size: int) -> Files:
    """Each batch gets one file from each band of sizes, the most typical of its band first.

    Only a few batches are timed, and 16 photographs picked by chance are 15% off on average.
    """
    sizes = list(map(size_of, files.paths))

    def most_typical_first(band: list[int]) -> list[int]:
        mean = fmean(sizes[index] for index in band)
        return sorted(band, key=lambda index: abs(sizes[index] - mean))

    by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
    count = min(batch_size, len(sizes))
    bands = [by_size[len(sizes) * n // count : len(sizes) * (n + 1) // count] for n in range(count)]
    batches = zip(*map(most_typical_first, bands), strict=False)
    return files.select([index for batch in batches for index in batch])


def sample_costs(
    makers: Makers, seconds: float, processes: int | None, meanwhile: Callable[[], object]
) -> tuple[dict[str, float], dict[str, Failed]]:
    """The CPU time of each loader's batch, and the loaders that failed.

    In `processes` at once, since hyperthreads and memory make a busy machine's samples dearer.
    `meanwhile` is called while they keep the cores busy. With `None` it runs here, for a framework
    that has its own threads and cannot be forked.
    """
    global _inherited
    _inherited = makers  # forked, and not pickled: they close over open files
    if processes is None:
        parts = [_take_turns(seconds)]
    else:
        # A real worker's heap holds a whole batch. Between these small ones it would shrink and
        # grow again, and the page faults would be charged to whichever loader allocates most.
        forking = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(processes, forking, initializer=keep_freed_memory) as pool:
            under_way = pool.map(_take_turns, [seconds] * processes)
            meanwhile()
            parts = list(under_way)
    cpu_s, batches, failed = zip(*parts, strict=True)
    failures = {name: failure for part in failed for name, failure in part.items()}
    costs = {
        name: sum(part[name] for part in cpu_s) / sum(part[name] for part in batches)
        for name in makers
        if name not in failures
    }
    return costs, failures


def _take_turns(seconds: float) -> tuple[dict[str, float], Counter[str], dict[str, Failed]]:
    """In short turns, so that a change in the machine's speed touches every loader alike."""
    ready, failures = {}, {}
    for name, build in _inherited.items():
        try:
            make = build()
            make()
            ready[name] = make
        except Exception as error:  # a library can import, and still fail at its first call
            failures[name] = explain(error)
    cpu_s, batches = dict.fromkeys(ready, 0.0), Counter[str]()
    began_s = time.monotonic()

    def is_enough() -> bool:
        """Under a small quota, the usual time would hold a single batch."""
        elapsed_s, has_run = time.monotonic() - began_s, sum(cpu_s.values()) / seconds
        return elapsed_s >= seconds * (1 if has_run >= _MIN_CPU_FRACTION else _MAX_STRETCH)

    while ready and (not batches or not is_enough()):
        for name, make in ready.items():
            began_cpu_s = time.process_time()
            while time.process_time() - began_cpu_s <= _TURN_S:
                make()
                batches[name] += 1
            cpu_s[name] += time.process_time() - began_cpu_s
    return cpu_s, batches, failures


@dataclass
class Repeats:
    count: int = 0
    wall_s: float = 0
    cpu_s: float = 0


@contextmanager
def repeating(work: Callable[[], object]) -> Iterator[Repeats]:
    """On a thread. The totals are final once the block has ended, and count at least one call."""
    repeats, stop = Repeats(), threading.Event()

    def repeat() -> None:
        began_s, began_cpu_s = time.monotonic(), time.thread_time()
        while not repeats.count or not stop.is_set():
            work()
            repeats.count += 1
        repeats.wall_s, repeats.cpu_s = time.monotonic() - began_s, time.thread_time() - began_cpu_s

    with ThreadPoolExecutor(1) as thread:
        thread.submit(work).result()  # the first call compiles and allocates
        under_way = thread.submit(repeat)
        try:
            yield repeats
        finally:
            stop.set()
        under_way.result()
