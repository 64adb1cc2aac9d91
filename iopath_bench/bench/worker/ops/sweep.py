"""Runs operators in turn. One that cannot run is reported, and the rest go on."""

from statistics import fmean, median, quantiles

import torch
from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES, SIZES
from iopath_bench.bench.messages import OpDone, RunOps, UsingGpu
from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.bench.worker.ops import arithmetic, moving
from iopath_bench.bench.worker.ops.contract import Prepared, exact
from iopath_bench.bench.worker.ops.timer import Timer
from iopath_bench.bench.worker.ranks import Ranks, join_ranks, own_rank
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.allocator_cap import cap_allocator
from iopath_bench.models.device import Device
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain
from iopath_bench.system import gpu

_PREPARE = {
    "gemm": arithmetic.gemm,
    "rows": arithmetic.rows,
    "attention": arithmetic.attention,
    "copy": moving.copy,
    "transfer": moving.copy,
    "collective": moving.collective,
}
# Several times each type's rounding, and far below what a wrong result gives.
_TOLERANCES = {"int8": 0, "float32": 1e-4, "tfloat32": 1e-2, "float16": 1e-2, "bfloat16": 5e-2}


def run_ops(job: RunOps, channel: Channel) -> None:
    is_collective = FAMILIES[job.cases[0].op] == "collective"
    device = Device(job.cases[0].device, own_rank() if is_collective else 0)
    cap_allocator(device)
    ranks = join_ranks(device, channel) if is_collective else None
    torch.manual_seed(job.settings.seed)
    torch.set_num_threads(job.threads)
    if not device.is_cpu:
        channel.send(UsingGpu(gpu.current_address()))
    timer = Timer(device, job.settings.ops.case_s, ranks.agree if ranks else float)
    for case in job.cases:
        channel.progress(f"timing {case.op}", f"{case.dtype} {case.shape}")
        try:
            with torch.no_grad():
                case = _measure(case, device, timer, ranks)
        except (UnsupportedError, torch.OutOfMemoryError, NotImplementedError) as error:
            if ranks and not isinstance(error, UnsupportedError):
                raise  # the other ranks may be waiting
            failure = explain(error)
            case = replace(
                case, skipped=failure.message, is_out_of_memory=failure.blame == "memory"
            )
        channel.send(OpDone(replace(case, attempts=1, device_name=device.name)))
    if ranks:
        ranks.all_say(True)


def _measure(case: OpCase, device: Device, timer: Timer, ranks: Ranks | None) -> OpCase:
    family = FAMILIES[case.op]
    multiplies_matrices = family in ("gemm", "attention")
    if multiplies_matrices:
        device.use(PRECISIONS[case.dtype])
    sizes = tuple(int(case.arguments[name]) for name in SIZES[family])
    prepared = _PREPARE[family](case, sizes, device)
    error = _relative_error(prepared, device)
    if multiplies_matrices:
        timer.rest()
    times_s, hosts_s = timer.time(prepared.run)
    if device.is_cpu and family != "collective" and case.op != "chain_fused":
        hosts_s, _ = timer.time(_PREPARE[family](case, (1,) * len(sizes), device).run)
    tolerance = max(
        _TOLERANCES[str(one)] for one in (case.dtype, case.arguments.get("dst_dtype", "int8"))
    )
    is_correct = error is not None and error <= tolerance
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
        is_correct=ranks.all_say(is_correct) if ranks else is_correct,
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
