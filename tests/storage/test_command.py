"""The real fio, on real file systems. How near its figures come to a planted cap is a benchmark."""

import os
import shutil
import zlib
from types import SimpleNamespace

import pytest

from benchmarks.rigs.faults import io_cap, loop_disk
from benchmarks.rigs.running import QUICK
from iopath_bench import Listener, storage
from tests.support.storage import by_name, contents, profile_with, users_folder

READS = ["sequential-read", "random-read", "latency", "small-files", "small-file-latency"]


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    """Of every job, in a folder whose name would mean something to fio or to a shell."""
    folder = users_folder(tmp_path_factory.mktemp("run") / "a:b #c;d $HOME 数据")
    before, test_files = contents(folder.parent), []

    class Reader(Listener):
        def progress(self, doing, detail=""):
            if doing == "fio: latency" and not test_files:
                scratch = (one.parent for one in folder.glob("*/iopath.lock"))
                test_files.extend((one / "data").read_bytes() for one in scratch)

    record = storage(folder, write=True, checkpoint_size="1.5GiB", profile=QUICK, listener=Reader())
    results = {result.name: result for result in record.storage}
    return SimpleNamespace(
        record=record, results=results, folder=folder, before=before, test_files=test_files
    )


def test_every_job_is_measured_and_the_reads_go_first(whole_run):
    assert list(whole_run.results) == [*READS, "sequential-write", "checkpoint"]
    for result in map(whole_run.results.get, READS):
        latency = result.read_latency
        assert (result.read_bytes_per_s > 0, result.write_bytes_per_s) == (True, 0)
        assert 0 < latency.p50_s <= latency.p99_s <= latency.p999_s
        assert f"bs={result.request_bytes}\n" in result.job_text


def test_write_times_a_checkpoint(whole_run):
    checkpoint, times = whole_run.results["checkpoint"], whole_run.record.estimates.checkpoint
    assert whole_run.results["sequential-write"].write_bytes_per_s > 0
    assert checkpoint.sync_latency.p99_s > 0
    assert times.save_s == pytest.approx(1.5 * 2**30 / checkpoint.write_bytes_per_s)


def test_a_whole_run_changes_nothing(whole_run):
    assert contents(whole_run.folder.parent) == whole_run.before


def test_the_test_file_has_no_holes_and_does_not_compress(whole_run):
    [content] = whole_run.test_files
    pages = {content[at : at + 4096] for at in range(0, len(content), 4096)}
    assert len(pages) * 4096 == len(content) == whole_run.results["latency"].file_bytes
    assert len(zlib.compress(content[: 2**22], 1)) > 0.8 * 2**22  # some seeds lose a few percent


def test_without_write_it_only_reads_and_keeps_within_a_quota(iopath, tmp_path):
    limit_bytes = 40 * 2**20
    script = f'trap "" XFSZ; exec prlimit --fsize={limit_bytes} {shutil.which("fio")} "$@"'
    (tmp_path / "fio").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "fio").chmod(0o755)
    iopath.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    settings = "file_bytes = 1_000_000_000\nlayout_s = 60"
    profile = profile_with(tmp_path, ["latency", "checkpoint"], settings)
    outcome = iopath("storage", ".", "--profile", profile, "--json")
    [result] = outcome.record["storage"]
    assert (outcome.code, result["name"], result["file_bytes"]) == (0, "latency", limit_bytes // 2)
    assert outcome.record["estimates"]["checkpoint"]["save_s"] is None


@pytest.mark.root
def test_memory_is_called_memory(iopath, tmp_path):
    """ramfs also refuses direct I/O, and states no size."""
    iopath.mount_first("mkdir ram", "mount -t ramfs ram ram")
    profile = profile_with(tmp_path, ["sequential-read", "small-files"])
    outcome = iopath("storage", "ram", "--profile", profile, "--json")
    assert (outcome.code, outcome.finding("storage.in-memory")["status"]) == (0, "warn")
    assert outcome.record["storage"][0]["direct"] is False
    estimates = outcome.record["estimates"]
    assert (estimates["accelerators_fed"], estimates["checkpoint"]["load_s"]) == ([], None)


@pytest.mark.root
def test_reads_that_fio_is_not_charged_for_are_not_called_cached(tmp_path, monkeypatch):
    """Linux's submit_bio (block/blk-core.c) charges the running thread, and io_uring hands reads
    on md RAID to workers (axboe/liburing issue 792). Old kernels keep those outside the process.
    """
    monkeypatch.setattr("resource.getrusage", lambda _: SimpleNamespace(ru_inblock=0))
    with loop_disk(tmp_path) as disk:
        record = storage(disk.path, profile=profile_with(tmp_path, ["sequential-read"]))
    assert record.storage[0].storage_read_fraction > 0.95
    assert record.estimates.checkpoint.load_s


@pytest.mark.root
@pytest.mark.slow
@pytest.mark.parametrize(
    ("cap", "job", "field"),
    [
        ({"rbps": 20_000_000}, "sequential-read", "read_bytes_per_s"),
        ({"riops": 200}, "small-files", "read_iops"),
        # A checkpoint fills the page cache before it is flushed: a low cap makes that part small.
        ({"wbps": 6_000_000}, "checkpoint", "write_bytes_per_s"),
    ],
)
def test_no_cache_lifts_a_rate_above_a_planted_cap(iopath, tmp_path, cap, job, field):
    profile = profile_with(tmp_path, [job], "job_s = 2\nwrite = true")
    with loop_disk(tmp_path) as disk, io_cap(disk, **cap) as iopath.wrapper:
        outcome = iopath("storage", disk.path, "--profile", profile, "--json")
    assert 0 < by_name(outcome)[job][field] < 1.25 * max(cap.values())
    assert outcome.finding("storage.cgroup-limit")["subject"] == disk.name
