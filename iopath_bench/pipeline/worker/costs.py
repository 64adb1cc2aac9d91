"""What one sample costs each loader in CPU time. Predictions rest on the ratios of these."""

import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean

from iopath_bench.data.messages import Files
from iopath_bench.data.sources import size_of
from iopath_bench.process.failures import explain
from iopath_bench.process.malloc import keep_freed_memory
from iopath_bench.process.messages import Failed

_TURN_S = 0.015  # the ratios scatter twice as much with turns four times as long
_MIN_CPU_FRACTION, _MAX_STRETCH = 0.75, 3  # of the time allowed

Maker = Callable[[], Callable[[], object]]
"""Builds a function that makes one batch."""
Makers = Mapping[str, Maker]

_inherited: Makers = {}


def in_typical_batches(files: Files, batch_size: int) -> Files:
    """Each batch gets one file from each band of sizes, the most typical of its band first.

    Only a few batches are timed, and 16 photographs picked by chance are 15% off on average.
    """
    sizes = list(map(size_of, files.paths))
    by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
    count = min(batch_size, len(sizes))
    bands = [by_size[len(sizes) * n // count : len(sizes) * (n + 1) // count] for n in range(count)]
    for band in bands:
        mean = fmean(sizes[index] for index in band)
        band.sort(key=lambda index, mean=mean: abs(sizes[index] - mean))  # type: ignore[misc]
    order = [index for batch in zip(*bands, strict=False) for index in batch]
    return files.select(order)


def sample_costs(
    makers: Makers,
    batch_size: int,
    seconds: float,
    *,
    processes: int | None,
    meanwhile: Callable[[], object],
    on_failure: Callable[[str, Failed], None] = lambda _loader, _failure: None,
) -> dict[str, float]:
    """In `processes` at once, since hyperthreads and memory make a busy machine's samples dearer.

    With `None` it runs here, for a framework that has its own threads and cannot be forked.
    Otherwise `meanwhile` is called while the processes keep the cores busy.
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
    failures = {name: failure for *_, failed in parts for name, failure in failed.items()}
    for name, failure in failures.items():
        on_failure(name, failure)
    return {
        name: sum(cpu_s[name] for cpu_s, _, _ in parts)
        / (batch_size * sum(batches[name] for _, batches, _ in parts))
        for name in makers
        if name not in failures
    }


def _take_turns(seconds: float) -> tuple[dict[str, float], Counter[str], dict[str, Failed]]:
    """In short turns, so that a change in the machine's speed touches every loader alike."""
    ready, failures = _warmed_up()
    cpu_s, batches = dict.fromkeys(ready, 0.0), Counter[str]()
    began_s = time.monotonic()

    def is_enough() -> bool:
        """Under a small quota, the usual time would hold a single batch."""
        elapsed_s, has_run = time.monotonic() - began_s, sum(cpu_s.values()) / seconds
        return elapsed_s >= seconds * (1 if has_run >= _MIN_CPU_FRACTION else _MAX_STRETCH)

    while ready and (not batches or not is_enough()):
        for name, make in ready.items():
            began_cpu_s = time.process_time()
            while True:
                make()
                batches[name] += 1
                if time.process_time() - began_cpu_s > _TURN_S:
                    break
            cpu_s[name] += time.process_time() - began_cpu_s
    return cpu_s, batches, failures


def _warmed_up() -> tuple[dict[str, Callable[[], object]], dict[str, Failed]]:
    ready, failures = {}, {}
    for name, build in _inherited.items():
        try:
            make = build()
            make()
        except Exception as error:  # a library can import, and still fail at its first call
            failures[name] = explain(error)
        else:
            ready[name] = make
    return ready, failures
