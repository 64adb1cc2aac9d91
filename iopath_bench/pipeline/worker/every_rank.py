import os

from iopath_bench.pipeline.messages import OnEveryRank
from iopath_bench.process.channel import Channel
from iopath_bench.process.ranks import Ranks
from iopath_bench.system import gpu


def run_with_other_ranks(job: OnEveryRank, channel: Channel) -> None:
    channel.ranks = ranks = Ranks(job.meeting_place)
    if job.gpus:
        os.environ[gpu.visible_devices_variable()] = job.gpus[ranks.local_rank]
    for part in job.jobs:
        part.run(channel)
    ranks.gather()  # the parent ends every rank as soon as one says that it is done
