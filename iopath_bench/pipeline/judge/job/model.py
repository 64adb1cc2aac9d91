"""Fills the pipeline model in from what was seen of a user's job."""

import math

from iopath_bench.pipeline.judge.feed.pipeline import Pipeline, Reads
from iopath_bench.pipeline.judge.job.loading import Loading
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.system.record.machine import Machine

_MIN_CPU_S = 1e-9


def job_pipeline(
    feed: JobFeed, loading: Loading, machine: Machine, *, rate: float, ceiling: float
) -> Pipeline:
    """Every rank is taken to be like the one that `loading` describes."""
    ranks, job_cores = len(feed.ranks), feed.evidence.job_cores or 0
    workers = loading.workers
    if workers is None:
        workers = math.ceil(machine.usable_cores / ranks)
    running = min(loading.running, max(1, workers))
    # A step's threads spin while they wait, whatever the rate.
    most_step_cores = ranks if feed.consumer == "gpu" else machine.usable_cores
    if feed.bottleneck in ("storage-bandwidth", "storage-iops"):
        reads = Reads(most_samples_per_s=rate)
    else:
        # Blocked time is only sampled. Where it limits, it is all of a worker's rest.
        is_all_rest = workers and feed.bottleneck == "storage-latency"
        waiting = workers - running if is_all_rest else loading.blocked + loading.sleeping
        reads = Reads(wait_s=waiting * ranks / rate)
    return Pipeline(
        ceiling_samples_per_s=1 / (1 / ceiling + loading.restart_fraction / rate),
        copy_s=0,
        step_cpu_s=min(max(0, job_cores - running * ranks) / rate, most_step_cores / ceiling),
        loader_cpu_s=max(running * ranks / rate, _MIN_CPU_S),
        reads=reads,
        cores=job_cores + (feed.evidence.free_cores or 0),
        workers=max(1, workers) * ranks,
        overlaps_the_step=workers > 0,
    )
