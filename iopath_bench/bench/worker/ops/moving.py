"""The operators that only move data: within a device, over its link, or among ranks."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.worker.ops.contract import Prepared, exact, random, some_of
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import Device


def copy(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """Over a link, each byte counts once. Within a device it is read and written."""
    source = random(sizes, case.dtype, device)
    target = torch.zeros_like(source)
    if case.op != "device2device":
        host = source.cpu() if case.arguments.get("pageable") else source.cpu().pin_memory()
        source, target = (host, target) if case.op == "host2device" else (source, host.zero_())
    chosen = some_of(sizes[0])
    return Prepared(
        run=lambda: target.copy_(source, non_blocking=True),
        compare=lambda out: (out[chosen], exact(source[chosen])),
        read_bytes=0 if case.op == "host2device" else source.nbytes,
        write_bytes=0 if case.op == "device2host" else source.nbytes,
    )


def collective(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """The shape is the whole buffer's. Each rank's data is one pattern times its number from 1."""
    rank, count = dist.get_rank(), dist.get_world_size()
    if (sizes[0] * sizes[1]) % count:
        raise UnsupportedError(f"its values cannot be shared evenly among {count} ranks.")
    torch.manual_seed(0)
    pattern = random(sizes, case.dtype, device).view(count, -1)
    own, out = pattern * (rank + 1), torch.empty_like(pattern)
    head = exact(pattern[:, :1024])
    numbers = torch.arange(1, count + 1, dtype=torch.float64)[:, None]
    calls: dict[str, tuple[Callable[[], object], Tensor, Tensor]] = {
        "all_reduce": (lambda: dist.all_reduce(own), own, head * numbers.sum()),
        "all_gather": (
            lambda: dist.all_gather_into_tensor(out.view(-1), own[rank]),
            out,
            head * numbers,
        ),
        "reduce_scatter": (
            lambda: dist.reduce_scatter_tensor(out[0], own.view(-1)),
            out[:1],
            head[rank : rank + 1] * numbers.sum(),
        ),
        "all_to_all": (lambda: dist.all_to_all_single(out, own), out, head[rank] * numbers),
    }
    call, result, expected = calls[case.op]

    def run() -> Tensor:
        call()
        return result

    return Prepared(
        run=run,
        compare=lambda first: (first[:, :1024], expected),
        read_bytes=own.nbytes,
        write_bytes=0,
        bus_bytes=own.nbytes * (count - 1) / count * (2 if case.op == "all_reduce" else 1),
    )
