"""`python -m iopath_bench.process JOB_FILE EVENT_PIPE`, alone or as each of torchrun's ranks."""

import multiprocessing
import os
import sys
import traceback
from pathlib import Path

from iopath_bench.process.channel import Channel
from iopath_bench.process.die_with_parent import die_with_parent
from iopath_bench.process.failures import explain
from iopath_bench.process.messages import Done, Job, decode


def main() -> None:
    die_with_parent()  # torchrun starts each rank outside the process group that is ended
    os.register_at_fork(after_in_child=die_with_parent)
    channel = Channel(sys.argv[2])
    try:
        job = decode(Path(sys.argv[1]).read_bytes())
        assert isinstance(job, Job)
        if not job.runs_user_code:
            # From Python 3.14 the default is forkserver, and iopath's loaders cannot be pickled.
            multiprocessing.set_start_method("fork", force=True)
        job.run(channel)
    except Exception as error:
        traceback.print_exc()
        channel.send(explain(error))
    else:
        channel.send(Done())


if __name__ == "__main__":
    main()
