from typing import Annotated

from typer import Argument, Option

import iopath_bench
from iopath_bench.cli import options

SETTINGS = {"allow_interspersed_args": False}  # the command's own options are not iopath's


def watch(
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND…]", help="Run this unchanged, and exit with its code."),
    ] = None,
    pid: Annotated[
        int | None, Option(metavar="N", min=1, help="Watch a running job, from outside only.")
    ] = None,
    duration: Annotated[
        float | None,
        Option(
            metavar="TIME",
            parser=options.seconds,
            help="Report after 90, 30s, 5m or 2h. The job goes on.  [default: when it ends]",
        ),
    ] = None,
    serve: Annotated[
        str | None,
        Option(
            metavar="[HOST:]PORT",
            help="Serve live metrics for Prometheus.  [default host: 127.0.0.1]",
        ),
    ] = None,
    trace: options.Trace = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Is my own job starved, and why? With no job, a live view of the node."""

    def watching(listener: "iopath_bench.Listener") -> "iopath_bench.Record":
        return iopath_bench.watch(
            command,
            pid=pid,
            duration=duration,
            serve=serve,
            output_to_stderr=as_json,
            profile=profile,
            listener=listener,
        )

    if not command:
        keep = pid is not None
        options.run(watching, as_json=as_json, out=out, trace=trace, brief=brief, keep=keep)
        return
    from iopath_bench.cli.job import JobOutputs, run_job

    run_job(watching, JobOutputs(command, as_json=as_json, files=out, trace=trace, brief=brief))
