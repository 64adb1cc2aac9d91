"""The operators' cases: iopath's own sweep, or those of xpu-perf's workload files."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import CPU_SHAPES, FAMILIES, GPU_SHAPES, SIZES, Family
from iopath_bench.bench.matrix import Hardware
from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.bench.settings import OpSettings
from iopath_bench.core import units

Given = tuple[str, dict[str, Any]]

_LARGEST_SIZE = 2**31
# These say nothing that the shape does not.
_IDLE_ARGUMENTS = ("arg_type", "attn_mode", "dtype")


def own_sweep(settings: OpSettings, hardware: Hardware) -> Iterator[Given]:
    for op in settings.ops or FAMILIES:
        family = FAMILIES[op]
        if family == "transfer" and hardware.is_cpu and not settings.ops:
            continue
        shapes = (CPU_SHAPES if hardware.is_cpu else GPU_SHAPES)[family]
        for dtype in settings.dtypes or _usual_dtypes(op, family, hardware):
            for shape in shapes[-1:] if op.startswith("chain") else shapes:  # each is compiled anew
                sizes = dict(zip(SIZES[family], shape, strict=True))
                for extra in _variants(family, settings, hardware):
                    yield op, {"dtype": dtype, **sizes, **extra}


def _usual_dtypes(op: str, family: Family, hardware: Hardware) -> list[str]:
    if hardware.is_cpu:
        return ["float32"]
    half = "bfloat16" if hardware.has_bf16 else "float16"
    if family == "gemm":
        return list(dict.fromkeys(["float32", "tfloat32", "float16", half]))
    return ["float32", half] if family == "rows" and not op.startswith("chain") else [half]


def _variants(family: Family, settings: OpSettings, hardware: Hardware) -> list[dict[str, int]]:
    if family == "collective":
        return [{"world_size": n} for n in settings.ranks or [max(2, hardware.usual_ranks)]]
    return [{}, {"pageable": 1}] if family == "transfer" else [{}]


def case_of(op: str, given: dict[str, Any], hardware: Hardware) -> OpCase:
    dtype, family = str(given.get("dtype", "float32")).strip().lower(), FAMILIES.get(op)
    case = OpCase(op=op, device=hardware.device, dtype=dtype, arguments={})
    if family is None:
        return replace(case, skipped=f"iopath has no {op}.")
    kept = {name: given.get(name) for name in SIZES[family]}
    if op == "cast":
        kept["dst_dtype"] = given.get("dst_dtype", "bfloat16" if dtype == "float32" else "float32")
    if family == "collective":
        kept["world_size"] = given.get("world_size", max(2, hardware.usual_ranks))
    own = {"transfer": "pageable", "attention": "cache_len"}.get(family)
    if own and given.get(own):
        kept[own] = given[own]
    arguments = {name: value for name, value in kept.items() if type(value) in (int, str)}
    reason = _unreadable(kept, given, dtype) or _unsupported(case, family, kept, hardware)
    return replace(case, arguments=arguments, skipped=reason)


def _unreadable(kept: dict[str, Any], given: dict[str, Any], dtype: str) -> str | None:
    for name, value in kept.items():
        if name != "dst_dtype" and not (type(value) is int and 0 < value < _LARGEST_SIZE):
            return f"it needs {name}, as a count."
    for one in (dtype, kept.get("dst_dtype", dtype)):
        if str(one) not in PRECISIONS:
            return f"iopath has no dtype {one}."
    # Another argument may be left out only where it asks for nothing unusual.
    others = (name for name in given if name not in (*kept, *_IDLE_ARGUMENTS))
    unusual = [
        n for n in others if given[n] not in (0, dtype) and (n, given[n]) != ("world_size", 1)
    ]
    return f"iopath cannot set {units.series(unusual)}." if unusual else None


def _unsupported(
    case: OpCase, family: Family, kept: dict[str, Any], hardware: Hardware
) -> str | None:
    if "int8" in (case.dtype, kept.get("dst_dtype")) and family not in ("copy", "transfer"):
        return "int8 is for copies alone."
    if family == "transfer" and hardware.is_cpu:
        return "with no GPU, there is no link to copy over."
    if kept.get("world_size", 1) > (64 if hardware.is_cpu else hardware.device_count):
        return f"this machine has only {units.count(hardware.device_count, 'GPU')}."
    return None
