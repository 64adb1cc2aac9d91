"""Synthetic evidence of a user's job: 100 s of training on 16 cores, at 1,600 samples/s."""

from msgspec.structs import replace

from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Rank, Training, Use
from iopath_bench.system.record.evidence import Evidence
from tests.support.feeds import Diagnosed


def loader(workers=4, **facts):
    usual = {"framework": "torch", "name": "Folder", "batch_size": 256, "is_pinned": False}
    return JobLoader(workers=workers, **usual | facts)


def training(wait=0.01, *, phases_s=(), **changes):
    usual = Training(
        loader=loader(),
        phases_s={"start-up": 50, "steady": 100, **dict(phases_s)},
        batches=625,
        samples=160_000,
        epoch_boundaries=0,
        checkpoints=0,
        steady_wait_s=100 * wait,
        steady_wait_cpu_s=0,
        boundary_wait_s=0,
        evaluation_wait_s=0,
        places=(),
    )
    return replace(usual, **changes)


def rank(training, *, idle=None, alive=4, running=1.0, **changes):
    """`alive` and `running` are means over its workers."""
    usual = Rank(
        number=0,
        pid=1,
        training=training,
        own=Use(alive_s=100, cpu_s=50, main_cpu_s=50, asleep_s=50),
        workers=Use(alive_s=100 * alive, cpu_s=100 * running, asleep_s=100 * (alive - running)),
        gpu_address=None if idle is None else "0000:3b:00.0",
        gpu_idle_fraction=idle,
    )
    return replace(usual, **changes)


def sampled(wait, idle=None, *, workers=16, running=4.0, blocked=0.0, **changes):
    """A rank whose workers run, wait for files or sleep. With `wait=None`, as seen from outside."""
    threads = {"alive_s": workers, "cpu_s": running, "blocked_s": blocked}
    threads["asleep_s"] = workers - running - blocked
    use = Use(**{name: 100 * count for name, count in threads.items()})
    timed = None if wait is None else training(wait, loader=loader(workers), **changes)
    return rank(timed, idle=idle, workers=use)


def job_feed(*ranks, **changes):
    cores = sum(one.own.cpu_s + one.workers.cpu_s for one in ranks) / 100
    usual = JobFeed(
        name="job",
        consumer="cpu",
        starved_is_estimate=True,
        judged_s=100,
        evidence=Evidence(job_cores=cores, other_cores=0, run_queue_cores=0),
        ranks=tuple(replace(one, number=n, pid=n + 1) for n, one in enumerate(ranks)),
    )
    return replace(usual, **changes)


class Judged(Diagnosed):
    """A watched job."""

    def __init__(self, *ranks, on=None, **changes):
        super().__init__(job_feed(*ranks, **changes), on)


def workload(*ranks, on=None, volume=None, links=(), **changes):
    """A user's function, which has trials too."""
    feed = job_feed(*ranks, **{"starved_is_estimate": False, "consumer": "gpu"} | changes)
    return Diagnosed(feed, on, volume=volume, links=list(links))
