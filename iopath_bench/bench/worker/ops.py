"""Times operators in turn, each call with a cold cache. One that cannot run stops no other."""

import time
from collections.abc import Callable
from statistics import fmean, median, quantiles

import torch
from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES, MATMULS, SIZES
from iopath_bench.bench.messages import Measured, RunOps
from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.bench.worker.operators import PREPARE, Prepared, exact
from iopath_bench.bench.worker.session import Ranks, open_device
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import Device
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain

_MIN_FLUSH_BYTES = {True: 2**26, False: 2**28}  # by whether it is a CPU
_MAX_CPU_FLUSH_BYTES = 2**28
_MIN_REPEATS, _MAX_REPEATS = 5, 1000
_WARM_UP_SHARE = 0.25
_REST_S = 0.5
# Several times each type's rounding, and far below what a wrong result gives.
_TOLERANCES = {"int8": 0, "float32": 1e-4, "tfloat32": 1e-2, "float16": 1e-2, "bfloat16": 5e-2}


def run_ops(job: RunOps, channel: Channel) -> None:
    is_collective = FAMILIES[job.cases[0].op] == "collective"
    device = open_device(job.cases[0].device, job, channel, is_collective)
    ranks = Ranks(device, channel) if is_collective else None
    timer = _Timer(device, job.settings.ops.case_s, ranks.broadcast if ranks else float)
    for case in job.cases:
        channel.progress(f"timing {case.op}", f"{case.dtype} {case.shape}")
        try:
            with torch.no_grad():
                case = _measure(case, device, timer, ranks)
        except (UnsupportedError, torch.OutOfMemoryError, NotImplementedError) as error:
            if ranks and not isinstance(error, UnsupportedError):
                raise  # the other ranks may be waiting
            failure = explain(error)
            is_out_of_memory = failure.blame == "memory"
            case = replace(case, skipped=failure.message, is_out_of_memory=is_out_of_memory)
        channel.send(Measured(replace(case, attempts=1, device_name=device.name)))
    if ranks:
        ranks.barrier()


def _measure(case: OpCase, device: Device, timer: "_Timer", ranks: Ranks | None) -> OpCase:
    family = FAMILIES[case.op]
    if case.op in MATMULS:
        device.use(PRECISIONS[case.dtype])
    sizes = tuple(int(case.arguments[name]) for name in SIZES[family])
    prepared = PREPARE[family](case, sizes, device)
    error = _relative_error(prepared, device)
    if case.op in MATMULS:
        timer.rest()
    times_s, hosts_s = timer.time(prepared.run)
    if device.is_cpu and family != "collective" and case.op != "chain_fused":
        hosts_s, _ = timer.time(PREPARE[family](case, (1,) * len(sizes), device).run)
    dtypes = (case.dtype, str(case.arguments.get("dst_dtype", case.dtype)))
    is_correct = error is not None and error <= max(_TOLERANCES[one] for one in dtypes)
    deciles_s = quantiles(times_s, n=10, method="inclusive")
    each_rank_s = tuple(ranks.gather(fmean(times_s))) if ranks else ()
    return replace(
        case,
        latency_s=max(each_rank_s, default=fmean(times_s)),
        p10_s=deciles_s[0],
        p90_s=deciles_s[-1],
        repeats=len(times_s),
        launch_s=None if hosts_s is times_s else median(hosts_s),
        read_bytes=prepared.read_bytes,
        write_bytes=prepared.write_bytes,
        flops=prepared.flops,
        bus_bytes=prepared.bus_bytes,
        rank_latencies_s=each_rank_s,
        relative_error=error,
        is_correct=ranks.all_true(is_correct) if ranks else is_correct,
    )


def _relative_error(prepared: Prepared, device: Device) -> float | None:
    """`None` for a result that is not finite."""
    result = prepared.run()
    device.synchronize()
    part, expected = prepared.compare(result)
    if result.is_floating_point() and expected.abs().max() > torch.finfo(result.dtype).max:
        raise UnsupportedError("its true result overflows that dtype.")
    error = (exact(part) - expected).abs().max() / expected.abs().max().clamp(min=1e-30)
    return float(error) if error.isfinite() else None


class _Timer:
    def __init__(self, device: Device, case_s: float, broadcast: Callable[[float], float]) -> None:
        """`broadcast` gives every rank one rank's value, so that all make as many calls."""
        self._device, self._case_s, self._broadcast = device, case_s, broadcast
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
        count = int(self._broadcast(min(max(self._case_s / each_s, _MIN_REPEATS), _MAX_REPEATS)))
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
        self._broadcast(0)
        began_s = time.perf_counter()
        run()
        return time.perf_counter() - began_s
