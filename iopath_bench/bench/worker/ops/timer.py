"""Times single calls, each with a cold cache."""

import time
from collections.abc import Callable

import torch

from iopath_bench.models.device import Device

_MIN_FLUSH_BYTES = {True: 2**26, False: 2**28}  # by whether it is a CPU
_MAX_CPU_FLUSH_BYTES = 2**28
_MIN_REPEATS, _MAX_REPEATS = 5, 1000
_WARM_UP_SHARE = 0.25
_REST_S = 0.5


class Timer:
    def __init__(self, device: Device, case_s: float, agree: Callable[[float], float]) -> None:
        """`agree` gives every rank one rank's value, so that all make as many calls."""
        self._device, self._case_s, self._agree = device, case_s, agree
        size = max(_MIN_FLUSH_BYTES[device.is_cpu], 2 * device.cache_bytes)
        size = min(size, _MAX_CPU_FLUSH_BYTES) if device.is_cpu else size
        self._flush = torch.empty(size // 4, dtype=torch.int32, device=device.target)

    def rest(self) -> None:
        """A GPU that the case before left at its power limit would start this one slowed."""
        if not self._device.is_cpu:
            time.sleep(_REST_S)

    def time(self, run: Callable[[], object]) -> tuple[list[float], list[float]]:
        """Each call's time on the device, and on the host."""
        began_s = time.perf_counter()
        self._calls(run, 2)
        each_s = (time.perf_counter() - began_s) / 2
        count = int(self._agree(min(max(self._case_s / each_s, _MIN_REPEATS), _MAX_REPEATS)))
        for _ in range(int(_WARM_UP_SHARE * count)):
            run()
        return self._calls(run, count)

    def _calls(self, run: Callable[[], object], count: int) -> tuple[list[float], list[float]]:
        if self._device.is_cpu:
            times_s = [self._on_the_host(run) for _ in range(count)]
            return times_s, times_s
        # The flush also keeps the GPU busy while the call is queued, so the events miss its launch.
        events = [(self._device.timing_event(), self._device.timing_event()) for _ in range(count)]
        hosts_s = []
        for start, end in events:
            self._flush.zero_()
            start.record()
            began_s = time.perf_counter()
            run()
            hosts_s.append(time.perf_counter() - began_s)
            end.record()
        self._device.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in events], hosts_s

    def _on_the_host(self, run: Callable[[], object]) -> float:
        self._flush.add_(1)  # a plain fill would go round the cache
        self._agree(0)
        began_s = time.perf_counter()
        run()
        return time.perf_counter() - began_s
