from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.settings import SaturateOptions
from iopath_bench.pipeline.targets.function import FunctionTarget
from iopath_bench.pipeline.targets.model import ModelTarget
from iopath_bench.system.run import recording


@entry_point
def saturate(options: SaturateOptions) -> Record:
    settings = options.profile
    with recording("saturate", settings.saturate, options.listener) as run:
        experiment = Experiment(run, settings)
        is_own = settings.saturate.workload is not None
        experiment.carry_out(
            FunctionTarget(experiment, list(options.given)) if is_own else ModelTarget(experiment)
        )
    return run.record
