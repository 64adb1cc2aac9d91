"""How jobs are fitted to the storage, with a model of a disk in fio's place."""

import errno
import os
from dataclasses import dataclass, field

import pytest

from iopath_bench import storage
from iopath_bench.storage.measure.fio import bench
from iopath_bench.storage.measure.fio.output.sections import Group, Job, Report, Transfer
from iopath_bench.storage.record import Latency, StorageResult
from iopath_bench.storage.report.storage import record_view
from tests.support.storage import profile_with


@dataclass
class Disk:
    iops: list[float] = field(default_factory=lambda: [1e5])
    """Its cap in each half second of timed jobs. The last stays."""
    read_s: float = 1e-5
    open_s: float = 0
    refused: tuple[str, ...] = ()
    quota_bytes: float = 1e12

    def run_fio(self, job, folder, *_):
        options, name = job.options, job.name
        threads, depth = options.get("numjobs", 1), options.get("iodepth", 1)
        if options["ioengine"] in self.refused:
            return StorageResult(name=name, complete=False, error="refused"), Report([])
        if name == "layout":
            open(os.path.join(folder, "data"), "w").close()
            wanted = options.get("size") or options["nrfiles"] * options["filesize"]
            moved = Transfer(min(wanted, self.quota_bytes), runtime_s=1)
            error = os.strerror(errno.EDQUOT) if wanted > self.quota_bytes else None
            speed = None if error else 1e9
            result = StorageResult(
                name=name, complete=not error, error=error, write_bytes_per_s=speed
            )
            return result, Report([Group(0, [Job(transfers={"write": moved})] * threads)])
        unhindered = threads * depth / (self.read_s + self.open_s * ("nrfiles" in options))
        rates = [min(unhindered, self._cap(job)) for _ in range(6)]
        iops = sum(rates) / len(rates)
        latency_s = max(self.read_s, threads * depth / self.iops[0])
        result = StorageResult(
            name=name,
            complete=True,
            read_iops=iops,
            read_bytes_per_s=iops * options["bs"],
            read_latency=Latency(mean_s=latency_s, p99_s=latency_s),
            samples_bytes_per_s=tuple(rate * options["bs"] for rate in rates),
            variation_fraction=0,
            threads=threads,
            depth=depth,
            engine=options["ioengine"],
        )
        return result, Report([])

    def _cap(self, job):
        return self.iops.pop(0) if job.planned_s and self.iops[1:] else self.iops[0]


@pytest.fixture
def measure(tmp_path, monkeypatch):
    def run(disk, jobs, settings="", **options):
        monkeypatch.setattr(bench, "run_fio", disk.run_fio)
        return storage(tmp_path, profile=profile_with(tmp_path, jobs, settings), **options)

    return run


def ids(record):
    return {finding.id for finding in record.findings}


@pytest.mark.parametrize(
    ("refused", "expected"),
    [
        ((), ("io_uring", 4, 32)),
        (("io_uring",), ("libaio", 4, 32)),
        (("io_uring", "libaio"), ("psync", 128, 1)),
    ],
)
def test_it_falls_back_to_an_engine_that_works(measure, refused, expected):
    [result] = measure(Disk(refused=refused), ["random-read"]).storage
    assert (result.engine, result.threads, result.depth) == expected


@pytest.mark.parametrize(("disk", "in_flight"), [(Disk(iops=[50]), 16), (Disk(read_s=0.1), 128)])
def test_slow_storage_gets_a_shorter_queue_and_distant_storage_does_not(measure, disk, in_flight):
    [result] = measure(disk, ["random-read"]).storage
    assert result.threads * result.depth == in_flight


def test_a_job_runs_on_until_burst_credit_is_used_up(measure):
    record = measure(Disk(iops=[2000, 2000, 2000, 100]), ["random-read"])
    [result] = record.storage
    assert (result.read_iops, result.burst_bytes_per_s) == (100, 2000 * 4096)
    assert "storage.burst" in ids(record)


def test_the_test_file_shrinks_to_a_quota_that_free_space_does_not_show(measure):
    record = measure(Disk(quota_bytes=40 * 2**20), ["latency"], "file_bytes = 100_000_000")
    assert record.storage[0].file_bytes == 20 * 2**20


@pytest.mark.parametrize(("disk", "open_s"), [(Disk(open_s=0.02), 0.02), (Disk(read_s=0.02), 0)])
def test_slow_opens_are_told_from_slow_reads(measure, disk, open_s):
    record = measure(disk, ["small-file-latency"])
    assert record.storage[0].open_s == pytest.approx(open_s, abs=1e-9)
    assert ("storage.slow-opens" in ids(record)) == bool(open_s)


def test_each_reader_has_two_files_as_fio_does_not_reopen_a_lone_one(measure):
    [result] = measure(Disk(), ["small-files"], "small_files_bytes = 1_200_000").storage
    assert (result.threads, result.file_count) == (5, 10)


@pytest.fixture
def dataset(tmp_path):
    (folder := tmp_path / "dataset").mkdir()
    for index, size in enumerate([30_000, 50_000] * 5):
        (folder / f"{index}.npy").write_bytes(bytes(size))
    return folder


def test_under_a_cap_more_readers_do_not_help(measure, dataset):
    record = measure(Disk(iops=[300]), [], like=dataset)
    assert {result.request_bytes for result in record.storage} == {40_960}
    assert (record.sweep.enough_readers, record.sweep.files_per_s) == (1, 300)


def test_under_latency_more_readers_keep_helping(measure, dataset):
    record = measure(Disk(read_s=0.02), [], "like.most_readers = 4", like=dataset)
    assert (record.sweep.enough_readers, "storage.more-readers" in ids(record)) == (None, True)
    assert "4 readers" in str(list(record_view(record)))
