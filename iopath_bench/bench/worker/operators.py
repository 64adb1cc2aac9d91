"""Each operator, ready to be timed and checked. A reference uses no kernel that it checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import DTYPES, Device

_EPSILON = 1e-5


@dataclass(frozen=True, kw_only=True)
class Prepared:
    run: Callable[[], Tensor]
    compare: Callable[[Tensor], tuple[Tensor, Tensor]]
    """From its result, a part of that and what the part should be."""
    read_bytes: int
    write_bytes: int
    flops: int = 0
    bus_bytes: float | None = None


def _dtype_of(name: str) -> torch.dtype:
    return torch.int8 if name == "int8" else DTYPES[PRECISIONS[name]]


def _random(
    shape: tuple[int, ...], dtype: str, device: Device, *, positive: bool = False
) -> Tensor:
    """Zeros would draw less power, and so run at higher clocks."""
    if dtype == "int8":
        return torch.randint(-128, 128, shape, dtype=torch.int8, device=device.target)
    values = torch.empty(shape, dtype=_dtype_of(dtype), device=device.target)
    return values.uniform_(0.5, 2) if positive else values.normal_()


def exact(tensor: Tensor) -> Tensor:
    """The reference is worked out on the host, where a faulty device cannot agree with itself."""
    return tensor.cpu().double()


def _some_of(count: int) -> list[int]:
    """Spread evenly, with the first and the last."""
    return sorted({round(step * (count - 1) / 15) for step in range(16)})


@dataclass(frozen=True)
class _OnRows:
    run: Callable[..., Tensor]
    reference: Callable[..., Tensor] | None = None
    """With none, the same function in float64."""
    inputs: int = 1
    flops_each: int = 1
    is_positive: bool = False


def _chain(gate: Tensor, up: Tensor, residual: Tensor) -> Tensor:
    return functional.silu(gate) * up + residual


def _normalised(x: Tensor) -> Tensor:
    return x / (x.square().mean(-1, keepdim=True) + _EPSILON).sqrt()


_ON_ROWS = {
    "add": _OnRows(torch.add, inputs=2),
    "sub": _OnRows(torch.sub, inputs=2),
    "mul": _OnRows(torch.mul, inputs=2),
    "div": _OnRows(torch.div, inputs=2, is_positive=True),
    "sin": _OnRows(torch.sin),
    "cos": _OnRows(torch.cos),
    "exp": _OnRows(torch.exp),
    "log": _OnRows(torch.log, is_positive=True),
    "sqrt": _OnRows(torch.sqrt, is_positive=True),
    "gelu": _OnRows(functional.gelu, lambda x: x * (1 + (x / math.sqrt(2)).erf()) / 2),
    "silu": _OnRows(functional.silu, lambda x: x / (1 + (-x).exp())),
    "softmax": _OnRows(
        lambda x: x.softmax(-1), lambda x: x.exp() / x.exp().sum(-1, keepdim=True), flops_each=5
    ),
    "layer_norm": _OnRows(
        lambda x: functional.layer_norm(x, x.shape[-1:], eps=_EPSILON),
        lambda x: _normalised(x - x.mean(-1, keepdim=True)),
        flops_each=5,
    ),
    "rms_norm": _OnRows(
        lambda x: functional.rms_norm(x, x.shape[-1:], eps=_EPSILON), _normalised, flops_each=3
    ),
    "reduce_sum": _OnRows(lambda x: x.sum(-1), is_positive=True),
    "reduce_max": _OnRows(lambda x: x.amax(-1)),
    "reduce_min": _OnRows(lambda x: x.amin(-1)),
    "chain_unfused": _OnRows(_chain, inputs=3, flops_each=3),
}


def _rule(case: OpCase) -> _OnRows:
    if case.op == "cast":
        target = _dtype_of(str(case.arguments["dst_dtype"]))
        return _OnRows(lambda x: x.to(target, copy=True), lambda x: x, flops_each=0)
    if case.op == "chain_fused":
        torch.compiler.reset()  # or it would stop compiling after a few shapes
        return _OnRows(torch.compile(_chain, dynamic=False), _chain, inputs=3, flops_each=3)
    return _ON_ROWS[case.op]


def _rows(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """The bytes are the least that it must move, so an unfused chain shows what it wastes."""
    rule, chosen = _rule(case), _some_of(sizes[0])
    inputs = [
        _random(sizes, case.dtype, device, positive=rule.is_positive) for _ in range(rule.inputs)
    ]
    return Prepared(
        run=lambda: rule.run(*inputs),
        compare=lambda out: (
            out[chosen],
            (rule.reference or rule.run)(*(exact(one[chosen]) for one in inputs)),
        ),
        read_bytes=sum(one.nbytes for one in inputs),
        write_bytes=rule.run(*inputs).nbytes,
        flops=rule.flops_each * inputs[0].numel(),
    )


def _gemm(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    m, k, n = sizes
    left, right = _random((m, k), case.dtype, device), _random((k, n), case.dtype, device)
    some_rows, columns = _some_of(m), _some_of(n)
    return Prepared(
        run=lambda: left @ right,
        compare=lambda out: (
            out[some_rows][:, columns],
            exact(left[some_rows]) @ exact(right[:, columns]),
        ),
        read_bytes=left.nbytes + right.nbytes,
        write_bytes=m * n * left.element_size(),
        flops=2 * m * k * n,
    )


def _attention(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """Causal: a whole prompt, or one new token after `cache_len`."""
    batch, heads, shared_heads, length, width = sizes
    cached = int(case.arguments.get("cache_len", 0))
    if (cached and length > 1) or heads % shared_heads:
        raise UnsupportedError(
            "attention takes a whole prompt or one token, in whole groups of heads."
        )
    query = _random((batch, heads, length, width), case.dtype, device)
    key, value = (
        _random((batch, shared_heads, cached + length, width), case.dtype, device) for _ in "kv"
    )
    options: dict[str, Any] = {"is_causal": not cached, "enable_gqa": heads != shared_heads}

    def compare(out: Tensor) -> tuple[Tensor, Tensor]:
        chosen = _some_of(length)
        scores = exact(query[-1, -1, chosen]) @ exact(key[-1, -1]).T / math.sqrt(width)
        is_later = torch.arange(cached + length) > cached + torch.tensor(chosen)[:, None]
        weights = scores.exp().masked_fill(is_later, 0)
        expected = weights / weights.sum(-1, keepdim=True) @ exact(value[-1, -1])
        scales = expected.abs().amax(-1, keepdim=True)  # late rows are means of many, and small
        return exact(out[-1, -1, chosen]) / scales, expected / scales

    pairs = length * cached + length * (length + 1) // 2
    return Prepared(
        run=lambda: functional.scaled_dot_product_attention(query, key, value, **options),
        compare=compare,
        read_bytes=query.nbytes + key.nbytes + value.nbytes,
        write_bytes=query.nbytes,
        flops=4 * batch * heads * pairs * width,
    )


def _copy(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """Over a link, each byte counts once. Within a device it is read and written."""
    source = _random(sizes, case.dtype, device)
    target = torch.zeros_like(source)
    if case.op != "device2device":
        host = source.cpu() if case.arguments.get("pageable") else source.cpu().pin_memory()
        source, target = (host, target) if case.op == "host2device" else (source, host.zero_())
    chosen = _some_of(sizes[0])
    return Prepared(
        run=lambda: target.copy_(source, non_blocking=True),
        compare=lambda out: (out[chosen], exact(source[chosen])),
        read_bytes=0 if case.op == "host2device" else source.nbytes,
        write_bytes=0 if case.op == "device2host" else source.nbytes,
    )


def _collective(case: OpCase, sizes: tuple[int, ...], device: Device) -> Prepared:
    """The shape is the whole buffer's. Each rank's data is one pattern times its number from 1."""
    rank, count = dist.get_rank(), dist.get_world_size()
    if (sizes[0] * sizes[1]) % count:
        raise UnsupportedError(f"its values cannot be shared evenly among {count} ranks.")
    torch.manual_seed(0)
    pattern = _random(sizes, case.dtype, device).view(count, -1)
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


PREPARE = {
    "gemm": _gemm,
    "rows": _rows,
    "attention": _attention,
    "copy": _copy,
    "transfer": _copy,
    "collective": _collective,
}
