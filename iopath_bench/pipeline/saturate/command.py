from pathlib import Path

from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.data.record import is_local
from iopath_bench.pcie.data_path import path_links
from iopath_bench.pipeline.saturate.experiment import Experiment
from iopath_bench.pipeline.saturate.plan import make_plan
from iopath_bench.pipeline.saturate.workload import saturate_workload
from iopath_bench.system.run import Listener, recording
from iopath_bench.system.turns import taking_turn


def saturate(
    model: str | None = None,
    *,
    workload: str | None = None,
    data: str | Path | None = None,
    scratch: str | Path | None = None,
    framework: str | None = None,
    loader: str | None = None,
    workers: int | None = None,
    batch_size: int | None = None,
    cache: str | None = None,
    emulate: str | float | None = None,
    device: str | None = None,
    gpus: int | None = None,
    verify: bool | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """Will this node keep the GPU fed? What is left as `None` comes from the profile."""
    flags = {
        "model": model,
        "workload": workload,
        "data": data,
        "scratch": scratch,
        "framework": framework,
        "loader": loader,
        "workers": workers,
        "batch_size": batch_size,
        "cache": cache,
        "emulate": emulate,
        "device": device,
        "gpus": gpus,
        "verify": verify,
    }
    settings = load_profile(profile, saturate=flags)
    if settings.saturate.workload is not None:
        given = [name for name, value in flags.items() if value is not None]
        return saturate_workload(settings, given, listener)
    with recording("saturate", settings.saturate, listener) as run:
        assert run.record.machine is not None
        plan = make_plan(settings, run.record.machine)
        data = plan.settings.data
        folder = data if data and is_local(data) else plan.scratch
        with (
            taking_turn(run, all_cores=True, gpus=plan.consumer == "gpu", folder=folder),
            path_links(run, settings.links) as links,
        ):
            Experiment(run, plan, links).carry_out()
    return run.record
