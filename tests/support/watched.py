"""Made-up evidence of a watched job: 100 s of training on 16 cores, at 1,600 samples/s."""

from msgspec.structs import replace

from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.judge.job.findings import job_findings
from iopath_bench.pipeline.judge.job.verdict import with_verdict
from iopath_bench.pipeline.record.feed import Evidence
from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Rank, Training, Use
from iopath_bench.report.compose import compose
from iopath_bench.system.run import recording
from tests.support.feeds import machine

SETTINGS, NODE = load_profile().watch, machine(16)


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


class Judged:
    def __init__(self, *ranks, **changes):
        cores = sum(one.own.cpu_s + one.workers.cpu_s for one in ranks) / 100
        feed = JobFeed(
            name="job",
            consumer="cpu",
            starved_is_estimate=True,
            judged_s=100,
            evidence=Evidence(job_cores=cores, other_cores=0, run_queue_cores=0),
            ranks=tuple(replace(one, number=n, pid=n + 1) for n, one in enumerate(ranks)),
        )
        with recording("watch", SETTINGS, None) as run:
            self.feed = with_verdict(replace(feed, **changes), NODE, SETTINGS)
            run.record.machine, run.record.feed = NODE, self.feed
            run.add(job_findings(self.feed, NODE, SETTINGS))
        self.status, self.blocks = run.record.status, compose(run.record)
        self.headline = f"{self.blocks[0].label} {self.blocks[0].text}"
        self.findings = {finding.id: finding for finding in run.record.findings}
        self.fixes = {fix.id: fix for fix in self.feed.fixes}
