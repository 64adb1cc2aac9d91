"""A model of the input pipeline: the rate that given costs and resources allow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from iopath_bench.pipeline.record.fixes import Limit

# Where two limits are close, each stalls the other now and then. At equal rates these exponents
# lose 3% to the consumer, which has a deep queue before it, and 4% to a cap.
_CONSUMER_SHARPNESS, _CAP_SHARPNESS = 24, 16
_BISECTIONS = 20


@dataclass(frozen=True, kw_only=True)
class Reads:
    """What one sample costs to read."""

    cpu_s: float = 0
    wait_s: float = 0
    """For which its worker sits idle."""
    most_samples_per_s: float = math.inf
    is_measured: bool = True
    """False where it is scaled from reads of another shape."""


@dataclass(frozen=True, kw_only=True)
class GpuDecoder:
    step_delay_s: float = 0
    """What decoding one sample takes from the step."""
    most_samples_per_s: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """Totals over all ranks. Times are for one sample."""

    ceiling_samples_per_s: float
    busy_delay_s: float = 0
    """How much longer the step takes when the other cores are busy."""
    copy_s: float
    step_cpu_s: float
    loader_cpu_s: float
    reads: Reads
    decoder: GpuDecoder = GpuDecoder()
    cores: float
    workers: int
    overlaps_the_step: bool = True

    @property
    def cpu_s(self) -> float:
        return self.step_cpu_s + self.loader_cpu_s + self.reads.cpu_s

    @property
    def consumed_samples_per_s(self) -> float:
        """The usual loop copies a batch and then trains on it, so the two times add up."""
        step_s = 1 / self.ceiling_samples_per_s + self.copy_s + self.decoder.step_delay_s
        supplied = min(self.worked_samples_per_s, self.reads.most_samples_per_s)

        def at(rate: float) -> float:
            # Idle cores are filled first, so the step shares its own only once half are in use.
            crowding = 2 * min(rate, supplied) * self.cpu_s / self.cores - 1
            return 1 / (step_s + self.busy_delay_s * min(max(crowding, 0), 1))

        return min(solve(lambda rate: at(rate) - rate, 1 / step_s), self.decoder.most_samples_per_s)

    @property
    def worked_samples_per_s(self) -> float:
        """What the workers make, as each in turn waits for a read and then for a core."""
        own_s = self.loader_cpu_s + self.reads.cpu_s
        cores = self.cores * own_s / self.cpu_s if self.overlaps_the_step else self.cores
        return _cycling_rate(self.workers, cores, own_s, self.reads.wait_s)

    def rate(self, work_factor: float = 1, cap_factor: float = 1) -> float:
        worked, cap = self.worked_samples_per_s, self.reads.most_samples_per_s
        supplied = _soft_least(work_factor * worked, cap_factor * cap, _CAP_SHARPNESS)
        sharpness = _CONSUMER_SHARPNESS if self.overlaps_the_step else 1
        return _soft_least(supplied, self.consumed_samples_per_s, sharpness)

    @property
    def limit(self) -> Limit:
        worked, cap = self.worked_samples_per_s, self.reads.most_samples_per_s
        if (consumed := self.consumed_samples_per_s) <= min(worked, cap):
            return "gpu-decoder" if consumed == self.decoder.most_samples_per_s else "consumer"
        if cap < worked:
            return "storage"
        if worked * self.cpu_s >= 0.85 * self.cores:
            return "cpu"
        return "storage" if self.reads.wait_s > self.loader_cpu_s / 2 else "workers"


def solve(falling: Callable[[float], float], most: float) -> float:
    """Where a falling function reaches 0, from 0 up to `most`."""
    low, high = 0.0, most
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return high


def _cycling_rate(workers: int, cores: float, cpu_s: float, wait_s: float) -> float:
    """The machine-repair queue. With cores shared fairly it holds for any spread of the times."""
    if wait_s <= 0:
        return min(workers, cores) / cpu_s
    # The chance that n workers want a core, up to a factor; as logarithms, since it can be huge.
    logs = [0.0]
    for n in range(1, workers + 1):
        logs.append(logs[-1] + math.log((workers - n + 1) / wait_s * cpu_s / min(n, cores)))
    chances = [math.exp(log - max(logs)) for log in logs]
    return sum(chance * min(n, cores) for n, chance in enumerate(chances)) / sum(chances) / cpu_s


def _soft_least(one: float, other: float, sharpness: float) -> float:
    least, most = sorted((one, other))
    return least / math.pow(1 + math.pow(least / most, sharpness), 1 / sharpness)
