"""A model of the input pipeline: the rate that given costs and resources allow."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from iopath_bench.pipeline.record.fixes import Limit

# Where two limits are close, each stalls the other now and then. At equal rates these exponents
# lose 3% to the consumer, which has a deep queue before it, and 4% to a cap.
_CONSUMER_SHARPNESS, _CAP_SHARPNESS = 24, 16
_FULL_FRACTION = 0.85
_SOLVER_STEPS = 2**20


@dataclass(frozen=True, kw_only=True)
class Reads:
    """What one sample costs to read."""

    cpu_s: float = 0
    wait_s: float = 0
    """For which its worker sits idle."""
    max_samples_per_s: float = math.inf
    is_measured: bool = True
    """False where it is scaled from reads of another shape."""
    waits_for_files: bool = True
    """False where it waits for something else, such as the network or a lock."""


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """Totals over all ranks. Times are for one sample."""

    ceiling_samples_per_s: float
    busy_delay_s: float = 0
    """How much longer the step takes when the other cores are busy."""
    copy_s: float = 0
    overlaps_the_copy: bool = False
    gpu_decoding_s: float = 0
    """What decoding on the GPU takes from the step."""
    gpu_decoder_samples_per_s: float = math.inf
    step_cpu_s: float
    loader_cpu_s: float
    reads: Reads
    cores: float
    workers: int
    overlaps_the_step: bool = True

    @property
    def cpu_s(self) -> float:
        return self.step_cpu_s + self.loader_cpu_s + self.reads.cpu_s

    @cached_property
    def consumed_samples_per_s(self) -> float:
        step_s = 1 / self.ceiling_samples_per_s + self.gpu_decoding_s
        step_s = max(step_s, self.copy_s) if self.overlaps_the_copy else step_s + self.copy_s
        supplied = min(self.worked_samples_per_s, self.reads.max_samples_per_s)

        def excess(rate: float) -> float:
            # Idle cores are filled first, so the step shares its own only once half are in use.
            crowding = 2 * min(rate, supplied) * self.cpu_s / self.cores - 1
            return 1 / (step_s + self.busy_delay_s * min(max(crowding, 0), 1)) - rate

        return min(solve(excess, 1 / step_s), self.gpu_decoder_samples_per_s)

    @cached_property
    def worked_samples_per_s(self) -> float:
        """What the workers make, as each in turn waits for a read and then for a core."""
        own_s = self.loader_cpu_s + self.reads.cpu_s
        cores = self.cores * own_s / self.cpu_s if self.overlaps_the_step else self.cores
        return _machine_repair_rate(self.workers, cores, own_s, self.reads.wait_s)

    def rate(self, work_factor: float = 1, cap_factor: float = 1) -> float:
        worked, cap = self.worked_samples_per_s, self.reads.max_samples_per_s
        supplied = _soft_min(work_factor * worked, cap_factor * cap, _CAP_SHARPNESS)
        sharpness = _CONSUMER_SHARPNESS if self.overlaps_the_step else 1
        return _soft_min(supplied, self.consumed_samples_per_s, sharpness)

    @property
    def limit(self) -> Limit:
        worked, reads = self.worked_samples_per_s, self.reads
        if (consumed := self.consumed_samples_per_s) <= min(worked, reads.max_samples_per_s):
            return "gpu-decoder" if consumed == self.gpu_decoder_samples_per_s else "consumer"
        if reads.max_samples_per_s < worked:
            return "storage"
        if worked * self.cpu_s >= _FULL_FRACTION * self.cores:
            return "cpu"
        is_reading = reads.waits_for_files and reads.wait_s > self.loader_cpu_s / 2
        return "storage" if is_reading else "workers"


def solve(falling: Callable[[float], float], high: float) -> float:
    """Where a falling function reaches 0, from 0 up to `high`."""
    step = high / _SOLVER_STEPS
    return step * bisect_left(range(_SOLVER_STEPS), True, 1, key=lambda n: falling(n * step) <= 0)


def _machine_repair_rate(workers: int, cores: float, cpu_s: float, wait_s: float) -> float:
    """With cores shared fairly, this queue's rate holds for any spread of the times."""
    if wait_s <= 0:
        return min(workers, cores) / cpu_s
    # The chance that n workers want a core, up to a factor; as logarithms, since it can be huge.
    ratios = ((workers - n) / wait_s * cpu_s / min(n + 1, cores) for n in range(workers))
    logs = list(accumulate(map(math.log, ratios), initial=0.0))
    top = max(logs)
    chances = [math.exp(log - top) for log in logs]
    return sum(chance * min(n, cores) for n, chance in enumerate(chances)) / sum(chances) / cpu_s


def _soft_min(one: float, other: float, sharpness: float) -> float:
    low, high = sorted((one, other))
    return low / math.pow(1 + math.pow(low / high, sharpness), 1 / sharpness)
