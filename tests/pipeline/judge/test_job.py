import pytest
from msgspec.structs import replace

from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.judge.job.findings import job_findings
from iopath_bench.pipeline.judge.job.verdict import with_verdict
from iopath_bench.pipeline.record.feed import Evidence
from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Place, Rank, Use, Worker
from tests.support import watched
from tests.support.feeds import machine, trial

SETTINGS = load_profile().watch
NODE = machine(16)


def judge(*, wait, idle, workers=16, running=4.0, blocked=0.0, places=(), **changes):
    """100 s of one rank on 16 cores. With `wait=None`, as seen from outside."""
    training = wait is not None and watched.training(
        wait,
        loader=JobLoader(framework="torch", name="Folder", batch_size=256, workers=workers),
        places=places,
    )
    training = training and replace(training, phases_s={"steady": 100})
    times = {"alive_s": workers, "cpu_s": running, "blocked_s": blocked}
    times["asleep_s"] = workers - running - blocked
    rank = Rank(
        number=0,
        pid=1,
        training=training or None,
        own=Use(alive_s=100, cpu_s=50, asleep_s=50),
        workers=Use(**{name: 100 * threads for name, threads in times.items()}),
        gpu_address=None if idle is None else "0000:3b:00.0",
        gpu_idle_fraction=idle,
    )
    seen = Evidence(job_cores=running + 0.5, other_cores=0, run_queue_cores=0)
    feed = JobFeed(
        name="job", consumer="cpu", starved_is_estimate=True, judged_s=100, evidence=seen
    )
    feed = with_verdict(replace(feed, ranks=(rank,), **changes), NODE, SETTINGS)
    return feed, {finding.id: finding for finding in job_findings(feed, NODE, SETTINGS)}


@pytest.mark.parametrize(
    ("seen", "truly_lost"),
    [  # ResNet-50 on an H200, each beside its true ceiling
        ({"wait": 0.93, "idle": 0.92, "workers": 4}, 0.91),
        ({"wait": 0.28, "idle": 0.63, "running": 15}, 0.66),
        ({"wait": 0.05, "idle": 0.27, "running": 15}, 0.30),
        ({"wait": 0.48, "idle": 0.10, "workers": 2, "running": 1}, 0.12),
        ({"wait": 0.97, "idle": 0.10, "workers": 2, "running": 1}, 0.15),
    ],
)
def test_the_wait_is_weighed_with_the_gpus_idleness(seen, truly_lost):
    assert judge(**seen)[0].starved_fraction == pytest.approx(truly_lost, abs=0.051)


def test_another_programs_kernels_do_not_make_a_job_look_fed():
    feed, findings = judge(wait=0.6, idle=0, workers=4, blind_spots=["shared-gpu"])
    assert feed.starved_fraction == 0.6
    assert "another program" in findings["job.not-seen"].message


@pytest.mark.parametrize(("idle", "is_raised"), [(0.03, False), (0.5, True)])
def test_item_counts_only_while_the_gpu_is_idle(idle, is_raised):
    places = (Place(where="train.py:9", method="item", fraction=0.9),)
    feed, findings = judge(wait=0.01, idle=idle, places=places)
    assert (feed.bottleneck, "job.host-syncs" in findings) == ("none", is_raised)


@pytest.mark.parametrize(
    "changes",
    [
        {"phases_s": {"steady": 5, "epoch-boundary": 95}, "steady_wait_s": 1},
        {"steady_wait_s": 99, "epilogue_s": 500},
    ],
)
def test_a_loader_that_only_evaluates_or_preloads_gives_no_verdict(changes):
    [rank] = (feed := judge(wait=0, idle=None)[0]).ranks
    rank = replace(rank, training=replace(rank.training, **changes))
    feed = with_verdict(replace(feed, ranks=(rank,)), NODE, SETTINGS)
    assert (feed.starved_fraction, feed.bottleneck) == (None, "unknown")


@pytest.mark.parametrize(("running", "lost"), [(0, None), (1, 0)])
def test_an_idle_child_is_no_proof_that_a_busy_job_is_fed(running, lost):
    [rank] = (feed := judge(wait=None, idle=None, running=running)[0]).ranks
    rank = replace(rank, own=Use(alive_s=100, cpu_s=100))
    assert with_verdict(replace(feed, ranks=(rank,)), NODE, SETTINGS).starved_fraction == lost


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_that_sleeps_needs_workers_and_not_cores(workers):
    feed, _ = judge(wait=0.5, idle=None, workers=workers, running=0.01 * workers)
    assert {fix.id: fix.helps for fix in feed.fixes} == {"more-workers": True, "more-cores": False}


@pytest.mark.parametrize(("running", "bottleneck"), [(1.05, "contention"), (1.95, "workers")])
def test_workers_that_rest_and_are_seldom_waited_for_are_not_too_few(running, bottleneck):
    [rank] = (feed := judge(wait=0.036, idle=None, workers=2, running=running)[0]).ranks
    waits = {"steady_wait_cpu_s": 1, "boundary_wait_s": 2.2, "epoch_boundaries": 17}
    own = replace(rank.own, main_run_queue_s=2.5)
    rank = replace(rank, training=replace(rank.training, **waits), own=own)
    assert with_verdict(replace(feed, ranks=(rank,)), NODE, SETTINGS).bottleneck == bottleneck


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
    feed, findings = judge(wait=0.6, idle=0.6, workers=workers, running=running, evidence=seen)
    assert feed.bottleneck == bottleneck
    assert ("hypervisor" in findings["host.other-load"].message) == bool(stolen)


def test_storage_is_named_without_guessing_its_kind():
    feed, findings = judge(wait=0.6, idle=0.6, blocked=12)
    assert (feed.bottleneck, feed.fixes) == ("unknown", ())
    assert findings["feed.cause"].message.startswith("Storage: the loader waits for files for 75%")


@pytest.mark.parametrize(("probed", "bottleneck"), [(1700, "storage-latency"), (90_000, "unknown")])
def test_a_probe_counts_only_if_it_was_as_slow_as_the_job(probed, bottleneck):
    probes = (
        trial("storage", probed, readers=12),
        trial("storage-more-readers", 4 * probed, readers=48),
    )
    seen = {"trials": probes, "probed_file_bytes": 1000, "use": Use(requested_bytes=160_000_000)}
    assert judge(wait=0.6, idle=0.6, blocked=12, **seen)[0].bottleneck == bottleneck


def test_fixes_are_ranked_and_the_useless_ones_marked():
    feed, _ = judge(wait=0.5, idle=0.5, workers=4)
    helping = {fix.id: fix.helps for fix in feed.fixes}
    assert helping == {"more-workers": True, "more-cores": False, "faster-storage": False}
    assert feed.fixes[0].predicted_samples_per_s == pytest.approx(3200, rel=0.03)


@pytest.mark.parametrize(
    ("seen", "status", "lost"),
    [
        ({"idle": 0.01}, "pass", 0.01),
        ({"idle": 0.4, "workers": 4}, "fail", 0.4),
        ({"idle": None, "workers": 4}, "warn", None),
        ({"idle": 0.4}, "unknown", None),
        ({"idle": None}, "unknown", None),
    ],
)
def test_from_outside_nothing_is_claimed_that_was_not_seen(seen, status, lost):
    feed, findings = judge(wait=None, **seen)
    assert (findings["feed.starvation"].status, feed.starved_fraction) == (status, lost)


@pytest.mark.parametrize(
    ("megabytes", "is_raised"),
    [
        ([100 + 20 * n for n in range(16)], True),
        ([100 + 20 * n + 300 * (n % 2) for n in range(16)], True),
        ([100, 500, 900, *[1000] * 13], False),
        ([100, 900] * 8, False),
        ([*[100] * 12, *[900] * 4], False),
        ([100 + n for n in range(16)], False),
    ],
)
def test_only_steady_growth_of_memory_is_raised(megabytes, is_raised):
    memory = tuple((n, size * 10**6) for n, size in enumerate(megabytes))
    feed, _ = judge(wait=0, idle=0)
    feed = replace(feed, workers=(Worker(pid=2, rank_pid=1, use=Use(), memory=memory),))
    ids = {finding.id for finding in job_findings(feed, NODE, SETTINGS)}
    assert ("host.memory-growth" in ids) == is_raised
