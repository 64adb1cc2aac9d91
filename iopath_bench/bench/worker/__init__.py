"""One module for each kind of case, with `run(case, job, channel)`, which returns it measured."""

from iopath_bench.bench.messages import Measured, RunCase
from iopath_bench.process.channel import Channel
from iopath_bench.process.importing import import_heavy


def run_case(job: RunCase, channel: Channel) -> None:
    case = job.case
    channel.progress(f"loading {case.framework}")
    name = "keras" if case.framework == "tensorflow" else case.kind.replace("-", "_")
    channel.send(Measured(import_heavy(f"{__name__}.{name}").run(case, job, channel)))
