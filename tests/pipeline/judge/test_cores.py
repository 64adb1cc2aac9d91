"""Steal counts against a job only where it would last."""

import pytest

from iopath_bench.pipeline.judge.cores import cores_are_full
from iopath_bench.system.record.evidence import Evidence
from tests.support.feeds import (
    Diagnosed,
    judged,
    machine,
    trial,
)
from tests.support.watched import Judged, sampled


@pytest.mark.parametrize(
    ("workers", "running", "stolen", "bottleneck"),
    [(1, 0.98, 0.85, "workers"), (1, 1.5, 0.5, "cpu"), (2, 1.5, 0.5, "cpu")],
)
def test_steal_counts_against_the_job_only_where_it_would_last(
    workers, running, stolen, bottleneck
):
    seen = {"job_cores": running, "stolen_cores": stolen, "other_cores": stolen}
    seen["free_cores"] = 2 - running - stolen
    found = judged(
        trial("ceiling", 4000),
        trial("storage", 50_000),
        trial("decode", 200, **seen),
        trial("delivered", 200, **seen),
        on=machine(2),
        workers=workers,
    )
    assert found.feed.bottleneck == bottleneck
    assert ("host.other-load" in found.findings) == (bottleneck == "cpu")


@pytest.mark.parametrize(
    ("workers", "running", "stolen", "bottleneck"),
    [
        (8, 7.8, 7, "workers"),  # only the idle CPUs were robbed
        (8, 7.8, 0, "cpu"),  # other programs would stay
        (16, 7.8, 7, "cpu"),  # the workers were robbed
        (2, 7.8, 7, "cpu"),  # each has several threads, so there is no telling
    ],
)
def test_steal_that_spares_the_workers_leaves_room_for_more(workers, running, stolen, bottleneck):
    seen = Evidence(job_cores=running + 0.5, other_cores=7, stolen_cores=stolen, run_queue_cores=0)
    job = Judged(sampled(0.6, 0.6, workers=workers, running=running), evidence=seen)
    assert job.feed.bottleneck == bottleneck
    assert ("host.other-load" in job.findings) == (bottleneck == "cpu")
    assert ("hypervisor" in job.text) == (bottleneck == "cpu" and stolen > 0)
    assert Diagnosed(job.feed).feed == job.feed


@pytest.mark.parametrize(("free", "is_full"), [(14, True), (16, False)])
def test_cores_are_full_with_under_15_percent_free(free, is_full):
    assert cores_are_full(Evidence(free_cores=free), machine(100)) is is_full
