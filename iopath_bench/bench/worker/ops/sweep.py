"""Runs operators in turn. One that cannot run is reported, and the rest go on."""

from statistics import fmean, median, quantiles

import torch
from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES, PRODUCTS, SIZES
from iopath_bench.bench.messages import Measured, RunOps
from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.bench.worker.ops import arithmetic, moving
from iopath_bench.bench.worker.ops.contract import Prepared, exact
from iopath_bench.bench.worker.ops.timer import Timer
from iopath_bench.bench.worker.session import Ranks, open_device
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import Device
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain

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
    device = open_device(job.cases[0].device, job, channel, is_collective)
    ranks = Ranks(device, channel) if is_collective else None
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
            is_out_of_memory = failure.blame == "memory"
            case = replace(case, skipped=failure.message, is_out_of_memory=is_out_of_memory)
        channel.send(Measured(replace(case, attempts=1, device_name=device.name)))
    if ranks:
        ranks.vote()


def _measure(case: OpCase, device: Device, timer: Timer, ranks: Ranks | None) -> OpCase:
    family = FAMILIES[case.op]
    if case.op in PRODUCTS:
        device.use(PRECISIONS[case.dtype])
    sizes = tuple(int(case.arguments[name]) for name in SIZES[family])
    prepared = _PREPARE[family](case, sizes, device)
    error = _relative_error(prepared, device)
    if case.op in PRODUCTS:
        timer.rest()
    times_s, hosts_s = timer.time(prepared.run)
    if device.is_cpu and family != "collective" and case.op != "chain_fused":
        hosts_s, _ = timer.time(_PREPARE[family](case, (1,) * len(sizes), device).run)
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
        is_correct=ranks.vote(is_correct) if ranks else is_correct,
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
