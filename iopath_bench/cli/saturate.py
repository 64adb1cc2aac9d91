from typing import Annotated

from typer import Option

import iopath_bench
from iopath_bench.cli import options


def saturate(
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model to train.  [default: resnet50]")
    ] = None,
    workload: Annotated[
        str | None,
        Option(
            metavar="FILE.py:FUNCTION",
            help="Your own job, in the model's place: it returns a loader, or a loader and a step.",
        ),
    ] = None,
    data: Annotated[
        str | None,
        Option(metavar="DIR", help="The dataset's folder, never written to.  [default: generated]"),
    ] = None,
    scratch: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Where the generated images and fio's file go, and so the disk that is measured."
            "  [default: your cache folder]",
        ),
    ] = None,
    framework: Annotated[
        str | None, Option(metavar="torch|tensorflow", help="[default: torch]")
    ] = None,
    loader: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="stock, uint8, fast, gpu, webdataset or memmap; for tensorflow: stock, "
            "crop-aware, tfrecord, cache or no-prefetch.  [default: stock]",
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=0, help="[default: one for each usable core, up to 32]")
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="[default: the model's usual one]")
    ] = None,
    cache: Annotated[
        str | None,
        Option(
            metavar="auto|cold|warm",
            help="auto judges warm reads for --data that fits in memory, and cold reads otherwise.",
        ),
    ] = None,
    emulate: options.Emulate = None,
    device: options.Device = None,
    gpus: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Run N ranks at once on this node, real or emulated."),
    ] = None,
    verify: Annotated[
        bool, Option("--verify", help="Try the best fixes, and show measured beside predicted.")
    ] = False,
    trace: options.Trace = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Will this node keep the GPU fed, and if not, why?"""
    options.run(
        lambda listener: iopath_bench.saturate(
            model,
            workload=workload,
            data=data,
            scratch=scratch,
            framework=framework,
            loader=loader,
            workers=workers,
            batch_size=batch_size,
            cache=cache,
            emulate=emulate,
            device=device,
            gpus=gpus,
            verify=verify or None,
            profile=profile,
            listener=listener,
        ),
        as_json=as_json,
        out=out,
        brief=brief,
        trace=trace,
        keep=True,
    )
