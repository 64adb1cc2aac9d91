"""Runs the trials that need a framework, in their order."""

import itertools

from msgspec.structs import replace

from iopath_bench.data.worker.lost_files import noticing_lost_files
from iopath_bench.pipeline.messages import TimeFeed, TryFixes
from iopath_bench.pipeline.worker.feed_trials import FeedTrials
from iopath_bench.process.channel import Channel
from iopath_bench.system.timing import Thresholds


def time_feed(job: TimeFeed | TryFixes, channel: Channel) -> None:
    channel.progress(f"loading {job.training.framework}")
    trials = FeedTrials(job.conditions, job.training, channel)
    with noticing_lost_files(job.conditions.files.paths, channel):
        if isinstance(job, TimeFeed):
            _time_stages(job, trials)
            return
        consumer = trials.make_consumer()
        for fix, setup in job.setups.items():
            trials.time_delivery("fix", consumer, setup, fix=fix)


def _time_stages(job: TimeFeed, trials: FeedTrials) -> None:
    host_batches = trials.time_decoding(job.setup)
    consumer = trials.make_consumer()
    trials.announce(consumer, job.setup, host_batches[0])
    resident = itertools.cycle([consumer.to_device(batch) for batch in host_batches])
    ceiling = trials.time_ceiling(consumer, resident)
    if trials.copies_batches(job.setup):
        trials.time_copy(consumer, host_batches)
    host_batches.clear()
    if job.with_first_epoch:
        trials.time_delivery("first-epoch", consumer, replace(job.setup, source="cold"))
    thresholds = Thresholds.below(ceiling, job.thresholds, len(ceiling.rank_samples_per_s) or 1)
    delivered = trials.time_delivery("delivered", consumer, job.setup, thresholds=thresholds)
    if delivered.samples_per_s < job.costs_below_fraction * ceiling.samples_per_s:
        trials.time_costs(job.cores, consumer, resident)
        trials.time_gpu_decoding(consumer, resident)
