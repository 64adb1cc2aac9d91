from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.models import AccuracyCase, InferCase
from iopath_bench.bench.report.tables import case_table, column, rate
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts

TITLE = "Inference"


def view(cases: Sequence[InferCase]) -> Iterator[Block]:
    latencies = {
        name: column(f"{name}_s", units.duration) for name in ("mean", "p50", "p90", "p99")
    }
    yield case_table(cases, {"samples/s": rate, **latencies})
    details = {
        "memory": column("peak_memory_bytes", units.size),
        "cold start": column("cold_start_s", units.duration),
        "framework": column("framework_fraction", units.percent),
        "pre": column("preprocess_s", units.duration),
        "forward": column("forward_s", units.duration),
        "post, NMS": column("postprocess_s", units.duration),
    }
    if ran := [case for case in cases if case.has_run]:
        yield case_table(ran, details)
    yield from runtime_facts(cases)


def runtime_facts(cases: Sequence[InferCase | AccuracyCase]) -> Iterator[Block]:
    def said(case: InferCase | AccuracyCase) -> Iterator[tuple[str, str]]:
        if runtime := case.runtime:
            in_int8 = runtime.int8_convolutions
            convolutions = (
                "TensorRT chooses each layer's precision"
                if in_int8 is None
                else f"{in_int8} of {in_int8 + runtime.float_convolutions} convolutions and "
                f"{runtime.int8_products} of {runtime.int8_products + runtime.float_products} "
                "matrix products in int8"
            )
            where = f"ONNX Runtime {runtime.version}, {runtime.provider}"
            yield "int8", f"{case.model}: {where}; {convolutions}"

    if rows := list(dict.fromkeys(row for case in cases for row in said(case))):
        yield Facts(rows)
