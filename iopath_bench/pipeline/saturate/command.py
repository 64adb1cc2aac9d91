from pathlib import Path

from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.targets.function import FunctionTarget
from iopath_bench.pipeline.targets.model import ModelTarget
from iopath_bench.system.run import Listener, recording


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
    given = [name for name, value in flags.items() if value is not None]
    with recording("saturate", settings.saturate, listener) as run:
        experiment = Experiment(run, settings)
        is_own = settings.saturate.workload is not None
        experiment.carry_out(
            FunctionTarget(experiment, given) if is_own else ModelTarget(experiment)
        )
    return run.record
