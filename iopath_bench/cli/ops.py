from typing import Annotated

from typer import Option

import iopath_bench
from iopath_bench.cli import options


def ops(
    op: Annotated[
        list[str] | None, options.list_of("NAME", "Such as gemm or all_reduce.  [default: all]")
    ] = None,
    dtype: Annotated[
        list[str] | None, options.list_of("NAME", "float32, tfloat32, float16 or bfloat16.")
    ] = None,
    workload: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="xpu-perf's JSON, in place of iopath's shapes. Repeatable."),
    ] = None,
    ranks: Annotated[
        list[str] | None, options.list_of("N", "For the collectives.  [default: every GPU]")
    ] = None,
    xpu_perf_csv: Annotated[
        str | None, Option(metavar="DIR", help="Also write xpu-perf's CSV for each operator.")
    ] = None,
    device: options.Device = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Single operators, copies and collectives: their speed, and what bounds each."""
    counts = options.numbers(ranks, "--ranks")
    options.run(
        lambda listener: iopath_bench.bench_ops(
            options.words(op),
            dtype=options.words(dtype),
            workload=workload,
            ranks=counts,
            device=device,
            xpu_perf_csv=xpu_perf_csv,
            profile=profile,
            listener=listener,
        ),
        as_json=as_json,
        out=out,
        brief=brief,
        keep=True,
        uses=workload or (),
    )
