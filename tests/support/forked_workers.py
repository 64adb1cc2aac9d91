"""Does in forks what a worker's command line would: one worker, or torchrun and its ranks."""

import os
import sys
import tempfile

from iopath_bench.process.__main__ import main

_RANKS = "--nproc-per-node="


class AsPopen:
    def __init__(self, process):
        self._process, self.pid, self.returncode = process, process.pid, None

    def poll(self):
        self.returncode = self._process.exitcode
        return self.returncode


def run(command, environment, planted):
    os.environ.update(environment)
    tempfile.tempdir, sys.argv = None, ["worker", *command[-2:]]
    exec(planted, {})
    count = next((word.removeprefix(_RANKS) for word in command if word.startswith(_RANKS)), None)
    if count is None:
        return main()
    for rank in range(int(count)):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=count, LOCAL_WORLD_SIZE=count)
            main()
            os._exit(0)
    return sys.exit(any(os.wait()[1] for _ in range(int(count))))  # the rest die with this one
