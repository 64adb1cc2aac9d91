"""Inference: its rate, latency and cold start."""

from collections.abc import Iterator, Sequence

from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid
from iopath_bench.bench.record.models import AccuracyCase, InferCase, Runtime
from iopath_bench.bench.tables import MEMORY, case_table, column, rate
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts

_LATENCIES = {name: column(f"{name}_s", units.duration) for name in ("mean", "p50", "p90", "p99")}
_DETAILS = {
    "memory": MEMORY,
    "cold start": column("cold_start_s", units.duration),
    "framework": column("framework_fraction", units.percent),
    "pre": column("preprocess_s", units.duration),
    "forward": column("forward_s", units.duration),
    "post, NMS": column("postprocess_s", units.duration),
}


def _cases(grid: Grid) -> Iterator[InferCase]:
    return grid.cases(InferCase, precision=grid.precisions, batch_size=grid.batch_sizes)


def _view(cases: list[InferCase]) -> Iterator[Block]:
    yield case_table(cases, {"samples/s": rate, **_LATENCIES})
    if ran := [case for case in cases if case.has_run]:
        yield case_table(ran, _DETAILS)
    yield from runtime_facts(cases)


def runtime_facts(cases: Sequence[InferCase | AccuracyCase]) -> Iterator[Block]:
    texts = (f"{case.model}: {_described(case.runtime)}" for case in cases if case.runtime)
    if rows := [("int8", text) for text in dict.fromkeys(texts)]:
        yield Facts(rows)


def _described(runtime: Runtime) -> str:
    where = f"ONNX Runtime {runtime.version}, {runtime.provider}"
    convolutions, products = runtime.int8_convolutions, runtime.int8_products
    if convolutions is None:
        return f"{where}; TensorRT chooses each layer's precision"
    return (
        f"{where}; {convolutions} of {convolutions + runtime.float_convolutions} convolutions and "
        f"{products} of {products + runtime.float_products} matrix products in int8"
    )


KIND = model_kind("Inference", cases=_cases, supports=["int8"], view=_view)
