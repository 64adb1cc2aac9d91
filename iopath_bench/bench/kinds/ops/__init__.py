"""Single operators: iopath's own sweep, or the cases of xpu-perf's workload files."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import CPU_SHAPES, FAMILIES, GPU_SHAPES, SIZES
from iopath_bench.bench.kind import Kind
from iopath_bench.bench.kinds.ops import judge, report
from iopath_bench.bench.matrix import too_few_gpus
from iopath_bench.bench.measure.op_sweep import sweep
from iopath_bench.bench.measure.op_workloads import read_workload
from iopath_bench.bench.messages import Hardware
from iopath_bench.bench.record.operators import PRECISIONS, OpCase
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import Matrix, OpSettings
from iopath_bench.core import units
from iopath_bench.core.errors import InputError, unknown_name

Arguments = dict[str, Any]
_MAX_SIZE, _MAX_RANKS = 2**31 - 1, 64
# These say nothing that the shape does not.
_IGNORED_ARGUMENTS = ("arg_type", "attn_mode", "dtype")


def _cases(runner: Runner, _matrix: Matrix) -> list[OpCase]:
    wanted = runner.settings.ops
    if unknown := [name for name in wanted.ops if name not in FAMILIES]:
        raise unknown_name("operator", unknown[0], FAMILIES)
    if wanted.workloads and (wanted.dtypes or wanted.ranks):
        raise InputError("a workload file sets its own dtypes and ranks.", "leave those flags out.")
    read = [case for source in wanted.workloads for case in read_workload(source)]
    given = read if wanted.workloads else _own_sweep(wanted, runner.hardware)
    return [_case(op, one, runner.hardware) for op, one in given if op in (wanted.ops or [op])]


def _own_sweep(settings: OpSettings, hardware: Hardware) -> Iterator[tuple[str, Arguments]]:
    variants: dict[str, list[Arguments]] = {
        "collective": [{"world_size": count} for count in settings.ranks],
        "transfer": [{}, {"pageable": 1}],
    }
    for op in settings.ops or FAMILIES:
        family = FAMILIES[op]
        if family == "transfer" and hardware.is_cpu and not settings.ops:
            continue
        shapes = (CPU_SHAPES if hardware.is_cpu else GPU_SHAPES)[family]
        for dtype in settings.dtypes or _default_dtypes(op, hardware):
            for shape in shapes[-1:] if op.startswith("chain") else shapes:  # each is compiled anew
                sizes = dict(zip(SIZES[family], shape, strict=True))
                for variant in variants.get(family) or [{}]:
                    yield op, {"dtype": dtype, **sizes, **variant}


def _default_dtypes(op: str, hardware: Hardware) -> list[str]:
    if hardware.is_cpu:
        return ["float32"]
    half = "bfloat16" if hardware.mixed_precision == "bf16" else "float16"
    if op == "gemm":
        return ["float32", "tfloat32", "float16", half]
    return ["float32", half] if FAMILIES[op] == "rows" and not op.startswith("chain") else [half]


def _case(op: str, given: Arguments, hardware: Hardware) -> OpCase:
    dtype, family = str(given.get("dtype", "float32")).strip().lower(), FAMILIES.get(op)
    case = OpCase(op=op, device=hardware.device, dtype=dtype, arguments={})
    if family is None:
        return replace(case, skipped=f"iopath has no {op}.")
    kept = {name: given.get(name) for name in SIZES[family]}
    if op == "cast":
        kept["dst_dtype"] = given.get("dst_dtype", "bfloat16" if dtype == "float32" else "float32")
    if family == "collective":
        kept["world_size"] = given.get("world_size", max(2, hardware.default_ranks))
    optional = {"transfer": "pageable", "attention": "cache_len"}.get(family)
    if optional and given.get(optional):
        kept[optional] = given[optional]
    arguments = {name: value for name, value in kept.items() if type(value) in (int, str)}
    reason = _invalid(kept, given, dtype) or _unsupported(family, kept, dtype, hardware)
    return replace(case, arguments=arguments, skipped=reason)


def _invalid(kept: Arguments, given: Arguments, dtype: str) -> str | None:
    for name, value in kept.items():
        if name != "dst_dtype" and not (type(value) is int and 0 < value <= _MAX_SIZE):
            return f"it needs {name}, as a positive integer."
    for one in (dtype, kept.get("dst_dtype", dtype)):
        if str(one) not in PRECISIONS:
            return f"iopath has no dtype {one}."
    # Another argument may be left out only where it asks for nothing unusual.
    others = (pair for pair in given.items() if pair[0] not in (*kept, *_IGNORED_ARGUMENTS))
    unusual = [n for n, v in others if v not in (0, dtype) and (n, v) != ("world_size", 1)]
    return f"iopath cannot set {units.series(unusual)}." if unusual else None


def _unsupported(family: str, kept: Arguments, dtype: str, hardware: Hardware) -> str | None:
    if "int8" in (dtype, kept.get("dst_dtype")) and family not in ("copy", "transfer"):
        return "only copies take int8."
    if family == "transfer" and hardware.is_cpu:
        return "with no GPU, there is no link to copy over."
    if hardware.is_cpu and kept.get("world_size", 1) > _MAX_RANKS:
        return f"iopath starts at most {_MAX_RANKS} ranks on a CPU."
    return too_few_gpus(kept.get("world_size", 1), hardware)


KIND = Kind(
    title="Operators",
    cases=_cases,
    measure=sweep,
    conclude=lambda cases, _settings: judge.with_bounds(cases),
    findings=judge.findings,
    summary=judge.summary,
    figures=lambda cases, _record: (one for case in cases for one in judge.figures(case)),
    view=report.view,
)
