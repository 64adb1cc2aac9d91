from collections.abc import Sequence
from pathlib import Path

from iopath_bench.core.errors import InputError
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.pipeline.targets.command import watch_command, watch_process
from iopath_bench.pipeline.watch.node import watch_node
from iopath_bench.pipeline.watch.serving import serving
from iopath_bench.system.run import Listener


def watch(
    command: Sequence[str | Path] | None = None,
    *,
    pid: int | None = None,
    duration: float | None = None,
    serve: str | int | None = None,
    output_to_stderr: bool = False,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """Is this job starved, and why? With neither `command` nor `pid`, it watches the node.

    A command is waited for even after `duration`, and `feed.exit_code` says how it ended.
    """
    if isinstance(command, str):
        raise InputError("give the command as a list.", 'such as ["python", "train.py"].')
    if command and pid is not None:
        raise InputError("give either a command or --pid, not both.")
    address = None if serve is None else str(serve)
    settings = load_profile(profile, watch={"duration_s": duration, "serve": address})
    listener = listener or Listener()
    with serving(settings.watch.serve) as publish:
        if command:
            words = list(map(str, command))
            return watch_command(words, settings, listener, publish, output_to_stderr)
        if pid is not None:
            return watch_process(pid, settings, listener, publish)
        return watch_node(settings.watch, listener, publish)
