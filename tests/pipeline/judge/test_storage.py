"""Storage is blamed only where it limits, and its kind is never guessed."""

import pytest

from iopath_bench.pipeline.judge.diagnosis import reads_in_flight, storage_is_capped
from iopath_bench.pipeline.record.job import DiskUse, Use
from iopath_bench.system.record.volume import IoLimit
from tests.support.feeds import judged, probes, stages, trial
from tests.support.watched import Judged, sampled


def test_other_load_does_not_hide_storage_that_the_job_waits_for():
    waiting = {"free_cores": 0, "job_cores": 0.2, "run_queue_cores": 0.1}
    seen = judged(
        trial("ceiling", 4000),
        trial("decode", 1000, free_cores=0),
        trial("delivered", 30, **waiting),
        trial("storage", 31, readers=16, **waiting),
        trial("storage-more-readers", 120, readers=64, **waiting),
    )
    assert (seen.feed.bottleneck, storage_is_capped(seen.record)) == ("storage-latency", False)
    assert "more readers get 3.9 times as much" in seen.findings["feed.cause"].message


@pytest.mark.parametrize(
    ("delivered", "more", "bottleneck"),
    [
        (720, probes(4200, 4200, 4200), "storage-latency"),
        (600, probes(1000, 1000, 23_000), "storage-bandwidth"),
        (300, probes(4200, 4200, 4200), "cpu"),
    ],
)
def test_busy_cores_do_not_hide_reads_that_take_most_of_the_time(delivered, more, bottleneck):
    seen = judged(
        trial("ceiling", 4000),
        trial("delivered", delivered, free_cores=0, job_cores=8),
        trial("storage", 1000, readers=16),
        trial("decode", 2300, free_cores=0),
        *more,
    )
    assert seen.feed.bottleneck == bottleneck
    assert storage_is_capped(seen.record) == (bottleneck == "storage-bandwidth")


@pytest.mark.parametrize(
    ("delivered", "storage", "is_due"),
    [(500, 500, True), (2000, 100_000, False), (4000, 4000, False)],
)
def test_a_probe_is_due_where_a_starved_jobs_reads_are_slow(delivered, storage, is_due):
    assert judged(*stages(delivered, storage)).needs_storage_probe == is_due


def test_storage_is_named_without_guessing_its_kind():
    job = Judged(sampled(0.6, 0.6, blocked=12))
    assert (job.feed.bottleneck, job.feed.fixes, job.needs_storage_probe) == ("unknown", (), True)
    assert "Storage: the loader waits for files for 75%" in job.findings["feed.cause"].message
    assert reads_in_flight(job.feed) == 12


@pytest.mark.parametrize(("probed", "bottleneck"), [(1700, "storage-latency"), (90_000, "unknown")])
def test_a_probe_counts_only_if_it_was_as_slow_as_the_job(probed, bottleneck):
    trials = (
        trial("storage", probed, readers=12),
        trial("storage-more-readers", 4 * probed, readers=48),
    )
    seen = {"trials": trials, "probed_file_bytes": 1000, "use": Use(requested_bytes=160_000_000)}
    assert Judged(sampled(0.6, 0.6, blocked=12), **seen).feed.bottleneck == bottleneck


@pytest.mark.parametrize(
    ("cap", "bottleneck"),
    [
        ({"read_iops": 110}, "storage-iops"),
        ({"read_bytes_per_s": 11 * 10**6}, "storage-bandwidth"),
        ({"read_iops": 1000}, "unknown"),
    ],
)
def test_a_cgroups_cap_needs_no_probe_if_the_job_reaches_it(cap, bottleneck):
    idle = dict.fromkeys(DiskUse.__struct_fields__, 0)
    disk = DiskUse(**idle | {"name": "sda", "reads_per_s": 100, "read_bytes_per_s": 10**7})
    job = Judged(sampled(0.6, blocked=12), disks=(disk,), io_limits=(IoLimit(device="sda", **cap),))
    assert (job.feed.bottleneck, job.needs_storage_probe) == (bottleneck, bottleneck == "unknown")


@pytest.mark.parametrize(("free", "bottleneck"), [(8, "storage-iops"), (0, "storage-bandwidth")])
def test_small_reads_that_ran_out_of_cores_prove_no_cap_on_requests(free, bottleneck):
    small = trial("storage-small-requests", 520, readers=64, free_cores=free)
    assert judged(*stages(500, 500), *probes(500, 500, 1)[:2], small).feed.bottleneck == bottleneck


@pytest.mark.parametrize(("share", "is_blamed"), [(0.23, False), (0.27, True)])
def test_storage_is_blamed_from_a_quarter_of_the_workers_time(share, is_blamed):
    found = Judged(sampled(0.5, workers=12, running=12 * (1 - share), blocked=12 * share))
    assert found.findings["feed.cause"].message.startswith("Storage") is is_blamed
