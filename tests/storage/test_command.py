"""The real fio, on real file systems with planted faults."""

import os
import shutil
import zlib
from types import SimpleNamespace

import pytest

from benchmarks.rigs.faults import io_cap, loop_disk, slow_mount
from benchmarks.rigs.running import QUICK
from iopath_bench import Listener, storage
from tests.support.storage import by_name, profile_with


def test_the_default_jobs_are_measured_and_only_read(iopath, tmp_path):
    (folder := tmp_path / "a:b #c;d $HOME 数据").mkdir()
    outcome = iopath("storage", folder, "--profile", QUICK, "--json")
    results = by_name(outcome)
    assert outcome.code == 0
    assert list(results) == [
        "sequential-read",
        "random-read",
        "latency",
        "small-files",
        "small-file-latency",
    ]
    for result in results.values():
        latency = result["read_latency"]
        assert (result["read_bytes_per_s"] > 0, result["write_bytes_per_s"]) == (True, 0)
        assert 0 < latency["p50_s"] <= latency["p99_s"] <= latency["p999_s"]
        assert f"bs={result['request_bytes']}\n" in result["job_text"]
    assert outcome.record["estimates"]["checkpoint"]["save_s"] is None
    assert [path.name for path in tmp_path.glob("a*")] == [folder.name]
    assert not list(folder.iterdir())


def test_write_adds_the_write_jobs_and_times_a_checkpoint(iopath):
    outcome = iopath(
        "storage", ".", "--write", "--checkpoint-size", "1.5GiB", "--profile", QUICK, "--json"
    )
    results, times = by_name(outcome), outcome.record["estimates"]["checkpoint"]
    assert results["sequential-write"]["write_bytes_per_s"] > 0
    assert results["checkpoint"]["sync_latency"]["p99_s"] > 0
    assert times["save_s"] == pytest.approx(
        1.5 * 2**30 / results["checkpoint"]["write_bytes_per_s"]
    )


def test_the_test_file_has_no_holes_and_does_not_compress(tmp_path):
    contents = []

    class Reader(Listener):
        def progress(self, doing, detail=""):
            if doing == "fio: latency" and not contents:
                contents.extend(path.read_bytes() for path in tmp_path.glob("iopath-run-*/data"))

    storage(tmp_path, profile=profile_with(tmp_path, ["latency"]), listener=Reader())
    [content] = contents
    pages = {content[at : at + 4096] for at in range(0, len(content), 4096)}
    assert len(pages) * 4096 == len(content) == 2**25
    assert len(zlib.compress(content[: 2**22], 1)) > 0.8 * 2**22  # some seeds lose a few percent


@pytest.mark.parametrize(
    ("refused", "engine"), [("io_uring", "libaio"), ("io_uring|libaio", "psync")]
)
def test_it_falls_back_to_an_engine_that_works(iopath, tmp_path, monkeypatch, refused, engine):
    script = f'job=$(cat); echo "$job" | grep -Eq "{refused}" && exit 1\n'
    (tmp_path / "fio").write_text(f'#!/bin/sh\n{script}echo "$job" | {shutil.which("fio")} "$@"\n')
    (tmp_path / "fio").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    profile = profile_with(tmp_path, ["random-read"])
    [result] = iopath("storage", ".", "--profile", profile, "--json").record["storage"]
    assert (result["engine"], result["complete"]) == (engine, True)
    assert result["depth"] == 1 or engine != "psync"


@pytest.mark.root
@pytest.mark.parametrize(("filesystem", "direct"), [("tmpfs", None), ("ramfs", False)])
def test_memory_is_called_memory(iopath, tmp_path, filesystem, direct):
    iopath.mount_first("mkdir ram", f"mount -t {filesystem} ram ram")
    profile = profile_with(tmp_path, ["sequential-read", "small-files"])
    outcome = iopath("storage", "ram", "--profile", profile, "--json")
    assert (outcome.code, outcome.finding("storage.in-memory")["status"]) == (0, "warn")
    assert direct in (None, outcome.record["storage"][0]["direct"])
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


def test_the_test_file_shrinks_to_a_quota_that_free_space_does_not_show(iopath, tmp_path):
    limit_bytes = 40 * 2**20
    script = f'trap "" XFSZ; exec prlimit --fsize={limit_bytes} {shutil.which("fio")} "$@"'
    (tmp_path / "fio").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "fio").chmod(0o755)
    iopath.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    profile = profile_with(tmp_path, ["latency"], "file_bytes = 1_000_000_000\nlayout_s = 20")
    [result] = iopath("storage", ".", "--profile", profile, "--json").record["storage"]
    assert (result["complete"], result["file_bytes"]) == (True, limit_bytes // 2)


@pytest.mark.root
@pytest.mark.alone
def test_a_job_runs_on_until_burst_credit_is_used_up(tmp_path):
    class Credit(Listener):
        is_spent = False

        def progress(self, doing, detail=""):
            if doing == "fio: random-read" and detail and not self.is_spent:
                self.is_spent = True
                mount.plant(iops=100)

    job = "jobs.random-read = { depth = 1, threads = 2 }"
    profile = profile_with(tmp_path, ["random-read"], f"job_s = 3.3\n{job}")
    with slow_mount(tmp_path, iops=2000) as mount:
        record = storage(mount.path, profile=profile, listener=Credit())
    assert record.storage[0].read_iops == pytest.approx(100, rel=0.3)
    assert {"storage.burst", "storage.unseen-burst"} <= {one.id for one in record.findings}


@pytest.mark.root
@pytest.mark.parametrize(
    ("cap", "job", "field"),
    [
        ({"rbps": 20_000_000}, "sequential-read", "read_bytes_per_s"),
        ({"riops": 200}, "random-read", "read_iops"),
        # A checkpoint fills the page cache before it is flushed: a low cap makes that part small.
        ({"wbps": 6_000_000}, "checkpoint", "write_bytes_per_s"),
    ],
)
def test_a_planted_cap_is_measured_and_named(iopath, tmp_path, cap, job, field):
    profile = profile_with(tmp_path, [job], "job_s = 3\nwrite = true")
    with loop_disk(tmp_path) as disk, io_cap(disk, **cap) as iopath.wrapper:
        outcome = iopath("storage", disk.path, "--profile", profile, "--json")
    assert by_name(outcome)[job][field] == pytest.approx(*cap.values(), rel=0.08)
    finding = outcome.finding("storage.cgroup-limit")
    assert (finding["subject"], finding["status"]) == (disk.name, "warn")


@pytest.mark.root
@pytest.mark.parametrize(("fault", "is_caught"), [("open_s", True), ("read_s", False)])
def test_slow_opens_are_told_from_slow_reads(iopath, tmp_path, fault, is_caught):
    profile = profile_with(tmp_path, ["sequential-read", "small-file-latency"], "job_s = 1")
    with slow_mount(tmp_path, **{fault: 0.02}) as mount:
        outcome = iopath("storage", mount.path, "--profile", profile, "--json")
    ids = {finding["id"] for finding in outcome.record["findings"]}
    assert ("storage.slow-opens" in ids) == is_caught
    if is_caught:
        assert by_name(outcome)["small-file-latency"]["open_s"] == pytest.approx(0.02, rel=0.3)
        assert by_name(outcome)["sequential-read"]["read_bytes_per_s"] > 50e6


@pytest.mark.root
def test_very_slow_opens_are_paid_for_every_file(iopath, tmp_path):
    profile = profile_with(tmp_path, ["small-files"], "job_s = 1.5")
    with slow_mount(tmp_path, open_s=0.25) as mount:
        [result] = iopath("storage", mount.path, "--profile", profile, "--json").record["storage"]
    assert 0 < result["read_iops"] <= 1.2 * result["threads"] / 0.25


@pytest.fixture
def dataset(tmp_path):
    (folder := tmp_path / "dataset").mkdir()
    for index, size in enumerate([30_000, 50_000] * 5):
        (folder / f"{index}.npy").write_bytes(bytes(size))
    return folder


@pytest.mark.root
def test_under_a_cap_more_readers_do_not_help(iopath, tmp_path, dataset):
    profile = profile_with(tmp_path, [], "job_s = 4")
    with loop_disk(tmp_path) as disk, io_cap(disk, riops=300) as iopath.wrapper:
        outcome = iopath("storage", disk.path, "--like", dataset, "--profile", profile, "--json")
    sweep = outcome.record["sweep"]
    assert {result["request_bytes"] for result in outcome.record["storage"]} == {40_960}
    assert sweep["enough_readers"] in (1, 2)
    assert sweep["files_per_s"] == pytest.approx(300, rel=0.1)


@pytest.mark.root
def test_under_latency_more_readers_keep_helping(iopath, tmp_path, dataset):
    profile = profile_with(tmp_path, [], "job_s = 1\nlike.most_readers = 4")
    with slow_mount(tmp_path, read_s=0.02) as mount:
        outcome = iopath("storage", mount.path, "--like", dataset, "--profile", profile)
    assert "4 readers" in outcome.stdout
    assert "more readers still helped" in outcome.stdout
