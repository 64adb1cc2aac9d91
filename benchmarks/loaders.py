"""Times ImageLoader against the stock DataLoader, and DALI and SPDL where they are installed.

With a GPU each feeds ResNet-50's training step; with none, each runs alone. The cache is warm.
"""

import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.rigs import loader_contenders as contenders
from iopath_bench.core.settings import Window
from iopath_bench.data.formats.images import make_jpeg
from iopath_bench.models.catalog import find_model
from iopath_bench.models.frameworks import torch as framework
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, time_steps

ALL_CPUS = sorted(os.sched_getaffinity(0))
FEW_CORES = min(4, len(ALL_CPUS))
HAS_GPU = torch.cuda.is_available()
DEVICE, BATCH_SIZE, IMAGE_COUNT = ("cuda", 256, 4096) if HAS_GPU else ("cpu", 32, 1024)
MIN_SHARE_OF_CEILING, MIN_TIMES_BEST_STOCK, MIN_TIMES_STOCK_PER_CORE = 0.85, 2.3, 1.5
ON_CPU, ON_GPU = "ImageLoader, CPU decoding", "ImageLoader, GPU decoding"
LOADERS = {
    "stock": contenders.stock,
    ON_CPU: partial(contenders.image_loader, "cpu"),
    ON_GPU: partial(contenders.image_loader, "gpu"),
    "DALI": contenders.dali,
    "SPDL": contenders.spdl,
}


def cases() -> Iterator[tuple[str, int, int]]:
    """Each as its loader, cores and workers."""
    cores = len(ALL_CPUS)
    if cores > FEW_CORES:
        yield from [("stock", cores, cores), ("stock", cores, cores - 2), (ON_CPU, cores, cores)]
    yield from [("stock", FEW_CORES, FEW_CORES), (ON_CPU, FEW_CORES, FEW_CORES)]
    if HAS_GPU:
        yield ON_GPU, FEW_CORES, FEW_CORES
    for name, module in (("DALI", "nvidia.dali"), ("SPDL", "spdl.io")):
        if is_installed(module):
            yield name, FEW_CORES, FEW_CORES
        else:
            print(f"{name} is not installed.", file=sys.stderr)


def is_installed(module: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(module) is not None
    return False


def use_cores(count: int) -> None:
    """For every thread, CUDA's included."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), ALL_CPUS[:count])


def time_batches(batches: Iterator, step: Callable, seconds: float, workers: int) -> float:
    def advance() -> Step:
        step(batch := next(batches))
        return Step(time_s=time.monotonic(), samples=len(batch[1]), wait_s=None)

    window = Window(min_s=seconds, max_s=1.25 * seconds)
    rounds = {"round_steps": workers, "drain_steps": 2 * workers + 2}
    schedule = Schedule(window=window, precision_fraction=1, **rounds)
    return time_steps(advance, schedule).samples_per_s


def compare(folder: Path, seconds: float, turns: int) -> bool:
    step, ceiling = (lambda _batch: None), None
    if HAS_GPU:
        framework.configure(use_gpu=True, seed=0)
        step = framework.Trainer(find_model("resnet50"), use_gpu=True).step
        with closing(LOADERS[ON_CPU](contenders.Job(folder, BATCH_SIZE, 2, DEVICE))) as batches:
            resident = itertools.cycle([next(batches), next(batches)])
        ceiling = time_batches(resident, step, seconds, 1)
        print(f"The ceiling is {ceiling:,.0f} samples/s.\n")
    timings: dict[tuple[str, int, int], list[float]] = {case: [] for case in cases()}
    for name, cores, workers in list(timings) * turns:
        use_cores(cores)
        with closing(LOADERS[name](contenders.Job(folder, BATCH_SIZE, workers, DEVICE))) as batches:
            rate = time_batches(batches, step, seconds, workers)
        timings[name, cores, workers].append(rate)
        print(f"{name}, {workers} workers on {cores} cores: {rate:,.0f}", file=sys.stderr)
    rates = {case: statistics.fmean(each) for case, each in timings.items()}
    print("| Loader | Cores | Workers | samples/s | Of the ceiling |\n|---|---|---|---|---|")
    for (name, cores, workers), rate in rates.items():
        share = f"{rate / ceiling:.1%}" if ceiling else ""
        print(f"| {name} | {cores} | {workers} | {rate:,.0f} | {share} |")
    return meets_targets(rates, ceiling)


def meets_targets(rates: dict[tuple[str, int, int], float], ceiling: float | None) -> bool:
    per_core = rates[ON_CPU, FEW_CORES, FEW_CORES] / rates["stock", FEW_CORES, FEW_CORES]
    print(f"\nOn {FEW_CORES} cores, CPU decoding gives {per_core:.2f} times the stock loader.")
    if ceiling is None:
        return per_core >= MIN_TIMES_STOCK_PER_CORE
    on_gpu = rates[ON_GPU, FEW_CORES, FEW_CORES]
    best_stock = max(rate for (name, *_), rate in rates.items() if name == "stock")
    print(f"GPU decoding gives {on_gpu / best_stock:.2f} times the best stock loader on all cores.")
    return (
        per_core >= MIN_TIMES_STOCK_PER_CORE
        and on_gpu >= MIN_SHARE_OF_CEILING * ceiling
        and on_gpu >= MIN_TIMES_BEST_STOCK * best_stock
    )


def write_images(folder: Path) -> Path:
    (folder / "class").mkdir()
    with ProcessPoolExecutor() as pool:
        for index, content in enumerate(pool.map(make_jpeg, range(IMAGE_COUNT), chunksize=64)):
            (folder / f"class/{index}.jpg").write_bytes(content)
    return folder


def main(data: Path | None = None, seconds: float = 20, turns: int = 1) -> bool:
    """`data` is an ImageFolder of JPEGs. Take more turns where the CPU's speed drifts."""
    torch.set_num_threads(1)  # or idle threads of this process spin on the loaders' cores
    with tempfile.TemporaryDirectory() as folder:
        return compare(data or write_images(Path(folder)), seconds, turns)
