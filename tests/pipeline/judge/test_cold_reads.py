"""Reads are called cold only where they were shown to be."""

import pytest

from iopath_bench.system.record.volume import Layer
from tests.support.feeds import Diagnosed, dataset, judged, trial, volume
from tests.support.watched import sampled, workload

DRIVE = Layer(name="nvme0n1", kind="drive")


RAID = volume(layers=(Layer(name="md0", kind="raid", below=(DRIVE,)),))


def run(on_volume, charged, from_drives=None, delivered=3990):
    shares = {"storage_read_fraction": charged, "drive_read_fraction": from_drives}
    return judged(
        trial("ceiling", 4000),
        trial("storage", 50_000, readers=16, **shares),
        trial("decode", delivered, job_cores=16, free_cores=0),
        trial("delivered", delivered, job_cores=16, free_cores=0, **shares),
        volume=on_volume,
    )


@pytest.mark.parametrize(
    ("medium", "share", "status"),
    [
        ("local", 0.99, "pass"),
        ("local", 0.4, "warn"),
        ("local", None, "unknown"),
        ("unknown", 0.0, "unknown"),
        ("memory", 1.0, "warn"),
    ],
)
def test_cold_reads_pass_only_where_they_were_shown(medium, share, status):
    assert run(volume(medium=medium), share).findings["feed.cold-reads"].status == status


def test_a_fed_run_whose_reads_came_from_a_cache_has_no_verdict():
    seen = run(volume(), 0.02, 0.01)
    feed = seen.feed
    assert (feed.cache, feed.stages[0].samples_per_s, feed.bottleneck) == ("warm", None, "unknown")
    assert seen.headline.startswith("UNKNOWN the disk could not be tested.")
    assert "cold" not in seen.text
    assert Diagnosed(feed, volume=volume()).headline == seen.headline


def test_zfs_is_not_taken_at_its_word():
    # OpenZFS: zfs_read() in module/zfs/zfs_vnops.c passes all that it returns to
    # task_io_account_read(), and POSIX_FADV_DONTNEED empties the dbuf cache at most (PR 18399).
    zfs = volume(filesystem="zfs", medium="unknown")
    seen = run(zfs, 1.0)
    assert (seen.feed.cold_reads, seen.feed.stages[0].samples_per_s) == ("from-cache", None)
    assert seen.headline.startswith("UNKNOWN")
    assert "ARC" in seen.text
    assert run(zfs, 1.0, 0.97).headline.startswith("FED")


def test_a_loop_device_that_is_served_from_the_page_cache_is_not_cold():
    loop = Layer(name="loop3", kind="loop", is_cached=True, below=(DRIVE,))
    assert run(volume(layers=(loop,)), 1.0, 0.0).feed.cold_reads == "from-cache"
    assert run(volume(layers=(loop,)), 1.0, 1.0).feed.cold_reads == "from-storage"


def test_reads_that_another_thread_was_charged_for_are_cold():
    # Linux: submit_bio() in block/blk-core.c charges the current task, whoever wanted the data.
    seen = run(RAID, 0, 0.98)
    assert (seen.feed.cache, seen.feed.stages[0].samples_per_s) == ("cold", 50_000)
    assert seen.headline.startswith("FED")
    assert "98% of the bytes read came from storage" in seen.text


def test_a_starved_run_keeps_its_verdict_and_says_nothing_of_a_disk_that_it_did_not_read():
    seen = run(volume(), 0.0, delivered=2000)
    assert (seen.feed.bottleneck, seen.text.split()[0]) == ("cpu", "STARVED")
    assert "room to spare" not in seen.text
    assert "faster storage" not in seen.text
    assert "faster storage" in run(volume(), 1.0, delivered=2000).text


def test_files_on_tmpfs_feed_the_job_and_test_no_disk():
    seen = run(volume(medium="memory"), 0.0)
    assert (seen.feed.bottleneck, seen.feed.stages[0].samples_per_s) == ("none", None)
    assert "(<1% lost). Its reads came from memory" in seen.headline


@pytest.mark.parametrize(
    ("on_volume", "charged"),
    [
        (volume(), 0.8),  # the other fifth is no matter to so fast a disk
        (volume(medium="fuse"), 0.0),
        (None, 0.0),
        (volume(options=["compress=zstd:3"]), 0.3),
        (volume(filesystem="squashfs"), 0.3),
    ],
)
def test_counters_that_prove_no_flattery_do_not_cost_the_verdict(on_volume, charged):
    assert run(on_volume, charged).headline.startswith("FED")


@pytest.mark.parametrize(("changes", "kept"), [({}, None), ({"fixed_sample_bytes": 1024}, 900)])
def test_a_first_epoch_from_a_cache_is_not_reported_as_one(changes, kept):
    first = trial("first-epoch", 900, storage_read_fraction=0)
    feed = judged(first, cache="warm", volume=volume(), dataset=dataset(**changes)).feed
    assert feed.first_epoch_samples_per_s == kept


def fed_workload(charged, cache):
    """Its storage trial is cold, and the drives are busy, whatever its own loader does."""
    trials = (
        trial("ceiling", 4000),
        trial("storage", 50_000, storage_read_fraction=1, drive_read_fraction=1),
        trial("delivered", 3990, storage_read_fraction=charged, drive_read_fraction=1),
    )
    return workload(sampled(0), trials=trials, cache=cache, volume=volume())


def test_only_a_workloads_own_reads_show_that_it_was_fed_cold():
    assert fed_workload(0.95, "cold").feed.cold_reads == "from-storage"
    assert fed_workload(0.02, "cold").feed.inconclusive == "cached-reads"


@pytest.mark.parametrize(("charged", "cache"), [(0, None), (1, None), (1, "cold")])
def test_a_workload_that_is_fed_from_the_page_cache_says_so(charged, cache):
    headline = fed_workload(charged, cache).headline
    assert headline.startswith("FED")
    assert ("a cold first epoch may be slower" in headline) == (not charged)
