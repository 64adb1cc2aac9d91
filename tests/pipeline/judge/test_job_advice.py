"""Advice for a watched job fits the evidence, and the rest of its report."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iopath_bench.pipeline.record.feed import Evidence
from iopath_bench.pipeline.record.job import Use
from tests.support.watched import Judged, loader, rank, training


@pytest.mark.parametrize(
    ("cpu_s", "saving", "phrase", "offers_a_disk"),
    [
        (70, {}, "busy on the CPU", False),
        (20, {"main_run_queue_s": 50}, "busy on the CPU", False),
        (5, {"blocked_s": 65}, "waiting for storage", True),
        (5, {"asleep_s": 65}, "6 saves took 43% of the time.", False),
    ],
)
def test_a_disk_is_offered_only_to_a_save_that_waits_for_one(cpu_s, saving, phrase, offers_a_disk):
    seen = training(phases_s={"checkpoint": 75}, checkpoints=6, checkpoint_cpu_s=cpu_s)
    finding = Judged(rank(seen, saving=Use(alive_s=75, **saving))).findings["job.checkpoints"]
    assert phrase in finding.message
    assert ("disk" in finding.fix) == offers_a_disk


@pytest.mark.parametrize(
    ("its_loader", "start_s", "cores", "advice"),
    [
        (loader(0), 1, 1, "give its loader workers (num_workers)."),
        (loader(2, is_persistent=True), 1, 0, "give its loader more than its 2 workers"),
        (loader(8, is_persistent=False), 40, 1, "keep its loader's workers"),
        (loader(8, is_persistent=True), 40, 1, "most of that is for each evaluation's first batch"),
        (loader(16, is_persistent=False), 1, 15.5, "no core is free"),
    ],
)
def test_advice_on_evaluation_follows_its_own_loader(its_loader, start_s, cores, advice):
    seen = training(
        phases_s={"evaluation": 60},
        evaluation_wait_s=50,
        evaluation_start_wait_s=start_s,
        evaluation_loader=its_loader,
    )
    assert (
        Judged(rank(seen), evaluation_cores=cores).findings["job.evaluation"].fix.startswith(advice)
    )


@pytest.mark.parametrize(
    ("active", "alive", "running"),
    [(1.0, 1, 0.01), (1.0, 4, 0.01), (1.1, 1, 1), (None, 1, 0.01)],
)
def test_workers_that_yield_nothing_call_for_shards(active, alive, running):
    seen = training(0.9, loader=loader(4, is_iterable=True), active_workers=active)
    job = Judged(rank(seen, alive=alive, running=running))
    assert "only 1 of the 4 workers yields" in job.findings["feed.cause"].message
    assert "more-workers" not in job.fixes
    assert job.feed.fixes[0].id == "more-shards"
    assert job.feed.fixes[0].predicted_samples_per_s == pytest.approx(4 * 1600, rel=0.05)


@pytest.mark.parametrize(
    ("job_cores", "bottleneck", "begins"), [(0.6, "workers", "Too few shards"), (15, "cpu", "CPU")]
)
def test_workers_that_yield_nothing_are_named_on_full_cores_too(job_cores, bottleneck, begins):
    seen = training(0.9, loader=loader(4, is_iterable=True), active_workers=1.0)
    busy = Evidence(job_cores=job_cores, other_cores=16 - job_cores, run_queue_cores=1)
    job = Judged(rank(seen, alive=1, running=0.1), evidence=busy)
    cause = job.findings["feed.cause"].message
    assert job.feed.bottleneck == bottleneck
    assert cause.startswith(begins)
    assert "only 1 of the 4 workers yields" in cause
    assert ("host.other-load" in job.findings) == (bottleneck == "workers")


@pytest.mark.parametrize("other_cores", [0, 15.5])
def test_more_cores_are_ruled_out_only_where_some_are_free(other_cores):
    seen = Evidence(job_cores=0.5, other_cores=other_cores, run_queue_cores=1)
    job = Judged(rank(training(0.3, loader=loader(0)), alive=0, running=0), evidence=seen)
    assert job.findings["feed.cause"].message.startswith("No workers")
    assert ("more-cores" in job.fixes) == (not other_cores)
    assert ("host.other-load" in job.findings) == bool(other_cores)


@pytest.mark.parametrize(
    ("shards", "best", "how"),
    [
        (4, "more-shards", "with num_workers=16"),
        (6, "more-workers", "num_workers=6"),
        (1000, "more-workers", "num_workers=16"),
        (None, "more-workers", "num_workers=16, and a shard for each"),
    ],
)
def test_no_more_workers_are_advised_than_there_are_shards(shards, best, how):
    seen = training(0.6, loader=loader(4, is_iterable=True, shards=shards), active_workers=3.9)
    fix = Judged(rank(seen, running=4)).feed.fixes[0]
    assert (fix.id, fix.how) == (best, how)


def test_a_gpus_idleness_alone_promises_no_rate():
    """Its training thread is busy for half of the time, so it can go twice as fast at most."""
    job = Judged(rank(training(0.5, loader=loader(16)), idle=0.67, alive=16, running=15.5))
    assert job.feed.starved_fraction == 0.67
    assert 2900 < job.fixes["more-cores"].predicted_samples_per_s <= 3200


def test_workers_that_start_once_in_a_brief_job_are_not_called_restarted():
    brief = training(0, phases_s={"steady": 0}, batches=0, samples=0)
    seen = Evidence(job_cores=1, other_cores=0, run_queue_cores=0, workers_started=4)
    assert "host.worker-restarts" not in Judged(rank(brief, alive=1), evidence=seen).findings


def test_pinning_is_not_advised_to_a_loader_that_pins():
    def advice(is_pinned):
        seen = training(0.5, loader=loader(is_pinned=is_pinned), steady_wait_cpu_s=45)
        return Judged(rank(seen, idle=0.5)).findings["feed.cause"].fix

    assert ("pin_memory" in advice(False), "pin_memory" in advice(True)) == (True, False)


def test_workers_that_queue_under_a_hidden_cgroup_are_not_called_pinned():
    workers = Use(alive_s=400, cpu_s=100, run_queue_s=300)
    job = Judged(rank(training(0.7), workers=workers), blind_spots=["cgroup"])
    assert (job.feed.bottleneck, job.feed.fixes) == ("unknown", ())


@settings(max_examples=60)
@given(
    wait=st.floats(0, 0.95),
    idle=st.none() | st.floats(0, 0.95),
    workers=st.integers(1, 16),
    busy=st.floats(0.01, 1),
    saving_s=st.sampled_from([0, 300]),
)
def test_no_fix_outruns_the_step_or_denies_the_cause(wait, idle, workers, busy, saving_s):
    seen = training(wait, loader=loader(workers), phases_s={"checkpoint": saving_s})
    job = Judged(rank(seen, idle=idle, alive=workers, running=workers * busy))
    most = 160_000 / (100 * (1 - min(wait, 1 if idle is None else idle)) + saving_s)
    for fix in job.feed.fixes:
        assert fix.predicted_samples_per_s <= fix.predicted_range.high <= most * 1.0001
        advice = job.findings["feed.cause"].fix
        is_advised = {"more-workers": "num_workers" in advice, "more-cores": "more cores" in advice}
        assert fix.helps or not is_advised.get(fix.id)
