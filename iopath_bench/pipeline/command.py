from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.node import watch_node
from iopath_bench.pipeline.serving import serving
from iopath_bench.pipeline.settings import SaturateOptions, WatchOptions
from iopath_bench.pipeline.targets.command import watch_command, watch_process
from iopath_bench.pipeline.targets.function import FunctionTarget
from iopath_bench.pipeline.targets.model import ModelTarget
from iopath_bench.system.run import Listener, recording


@entry_point
def saturate(options: SaturateOptions) -> Record:
    """Will this node keep the GPU fed? If not, why, and what would help?"""
    with recording("saturate", options.profile.saturate, options.listener) as run:
        experiment = Experiment(run, options.profile)
        if options.profile.saturate.workload is None:
            experiment.carry_out(ModelTarget(experiment))
        else:
            experiment.carry_out(FunctionTarget(experiment, options.given))
    return run.record


@entry_point
def watch(options: WatchOptions) -> Record:
    """Is this job starved, and why? With neither `command` nor `pid`, it watches the node.

    A command is waited for even after `duration`, and `feed.exit_code` says how it ended.
    """
    command, pid, settings = options.command, options.pid, options.profile
    if isinstance(command, str):
        raise InputError("give the command as a list.", 'such as ["python", "train.py"].')
    if command and pid is not None:
        raise InputError("give either a command or --pid, not both.")
    listener, address = options.listener or Listener(), settings.watch.serve
    with serving(None if address is None else str(address)) as publish:
        if command:
            words = list(map(str, command))
            return watch_command(words, settings, listener, publish, options.output_to_stderr)
        if pid is not None:
            return watch_process(pid, settings, listener, publish)
        return watch_node(settings.watch, listener, publish)
