"""Reads are called cold only where they were shown to be."""

import pytest

from iopath_bench.pipeline.judge.feed.evidence import evidence_for
from iopath_bench.system.record.timeline import DiskSample, HostSample, Timeline
from iopath_bench.system.record.volume import Layer
from tests.support.feeds import dataset, judged_feed, machine, report, trial, volume

DRIVE = Layer(name="nvme0n1", kind="drive")
RAID = volume(layers=(Layer(name="md0", kind="raid", below=(DRIVE,)),))


def run(on_volume, charged, from_drives=None, delivered=3990, storage=50_000, **changes):
    shares = {"storage_read_fraction": charged, "drive_read_fraction": from_drives}
    feed = judged_feed(
        trial("ceiling", 4000),
        trial("storage", storage, readers=16, **shares),
        trial("decode", delivered, job_cores=16, free_cores=0),
        trial("delivered", delivered, job_cores=16, free_cores=0, **shares),
        volume=on_volume,
        **changes,
    )
    return feed, report(feed, on_volume)


def test_a_fed_run_whose_reads_came_from_a_cache_has_no_verdict():
    feed, text = run(volume(), 0.02, 0.01)
    assert (feed.cache, feed.stages[0].samples_per_s, feed.bottleneck) == ("warm", None, "unknown")
    assert text.startswith("UNKNOWN the disk could not be tested.")
    assert "cold" not in text


def test_zfs_is_not_taken_at_its_word():
    # OpenZFS: zfs_read() in module/zfs/zfs_vnops.c passes all that it returns to
    # task_io_account_read(), and POSIX_FADV_DONTNEED empties the dbuf cache at most (PR 18399).
    feed, text = run(volume(filesystem="zfs", medium="unknown"), 1.0)
    assert (feed.cold_reads, feed.stages[0].samples_per_s) == ("from-cache", None)
    assert text.startswith("UNKNOWN")
    assert "ARC" in text
    assert run(volume(filesystem="zfs", medium="unknown"), 1.0, 0.97)[1].startswith("FED")


def test_a_loop_device_that_is_served_from_the_page_cache_is_not_cold():
    loop = Layer(name="loop3", kind="loop", is_cached=True, below=(DRIVE,))
    assert run(volume(layers=(loop,)), 1.0, 0.0)[0].cold_reads == "from-cache"
    assert run(volume(layers=(loop,)), 1.0, 1.0)[0].cold_reads == "from-storage"


def test_reads_that_another_thread_was_charged_for_are_cold():
    # Linux: submit_bio() in block/blk-core.c charges the current task, whoever wanted the data.
    def host(time_s):
        unused = dict.fromkeys(("job_run_queue_s", "busy_cpu_s", "throttled_s"))
        totals = {"job_requested_bytes": 1000 * time_s, "job_storage_bytes": 0}
        return HostSample(time_s=time_s, job_cpu_s=0, **totals, **unused)

    def disk(time_s, name):
        totals = dict.fromkeys(DiskSample.__struct_fields__[2:], 0) | {"read_bytes": 490 * time_s}
        return DiskSample(time_s=time_s, name=name, **totals)

    disks = [disk(time_s, name) for time_s in range(9) for name in ("nvme0n1", "nvme1n1")]
    timeline = Timeline(host=list(map(host, range(9))), gpu=[], disks=disks)
    seen = evidence_for(trial("storage", 1), timeline, machine())
    feed, text = run(RAID, seen.storage_read_fraction, seen.drive_read_fraction)
    assert (feed.cache, feed.stages[0].samples_per_s) == ("cold", 50_000)
    assert text.startswith("FED")
    assert "98% of the bytes read came from storage" in text


def test_a_starved_run_keeps_its_verdict_and_says_nothing_of_a_disk_that_it_did_not_read():
    feed, text = run(volume(), 0.0, delivered=2000)
    assert (feed.bottleneck, text.split()[0]) == ("cpu", "STARVED")
    assert "room to spare" not in text
    assert "faster storage" not in text
    assert "faster storage" in run(volume(), 1.0, delivered=2000)[1]


def test_files_on_tmpfs_feed_the_job_and_test_no_disk():
    feed, text = run(volume(medium="memory"), 0.0)
    assert (feed.bottleneck, feed.stages[0].samples_per_s) == ("none", None)
    assert "(<1% lost). Its reads came from memory" in text


@pytest.mark.parametrize(
    ("on_volume", "charged"),
    [
        (volume(), 0.8),  # the other fifth is no matter to so fast a disk
        (volume(medium="fuse"), 0.0),
        (volume(options=["compress=zstd:3"]), 0.3),
        (volume(filesystem="squashfs"), 0.3),
    ],
)
def test_counters_that_prove_no_flattery_do_not_cost_the_verdict(on_volume, charged):
    assert run(on_volume, charged)[1].startswith("FED")


@pytest.mark.parametrize(("changes", "kept"), [({}, None), ({"fixed_sample_bytes": 1024}, 900)])
def test_a_first_epoch_from_a_cache_is_not_reported_as_one(changes, kept):
    first = trial("first-epoch", 900, storage_read_fraction=0)
    feed = judged_feed(first, cache="warm", volume=volume(), dataset=dataset(**changes))
    assert feed.first_epoch_samples_per_s == kept
