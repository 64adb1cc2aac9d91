"""Each sign by which fio's output shows that lines were cut out of it with no mark."""

import json

import pytest

from iopath_bench.storage.measure.fio.output import parse_fio_output
from tests.support.fio_runs import fio_runs

OTHER_JOBS = "whether more jobs ran with it"


def read(text):
    return parse_fio_output(text, "paste")


def spliced(text, mark, first, second):
    """Goes on from one place where the mark stands at a later one."""
    parts = text.split(mark)
    return mark.join(parts[:first] + parts[second:])


@pytest.mark.parametrize(("kept", "sign"), [(1, "share"), (2, "share"), (2, "numjobs")])
def test_some_of_a_groups_jobs_give_no_rate(kept, sign):
    document = json.loads(fio_runs()["clones"]["json"])
    del document["jobs"][kept:]
    for job in document["jobs"]:
        if sign == "share":
            del job["job options"]["numjobs"]
        else:
            job["read"]["bw_agg"] = 0
    results = read(json.dumps(document))
    assert {(one.complete, one.error, one.read_iops) for one in results} == {(False, None, None)}
    assert "all of its group's jobs" in results[0].missing[0]


@pytest.mark.parametrize("key", ["io_kbytes", "bw_bytes", "bw", "iops", "total_ios", "clat_ns"])
def test_the_writes_figures_are_not_taken_for_the_reads(key):
    [result] = read(spliced(fio_runs()["mixed"]["json"], f'"{key}" :', 1, 2))
    assert (result.read_iops, result.read_latency, result.write_iops) == (None, None, None)


def test_a_reader_does_not_get_a_later_jobs_writes():
    [result] = read(spliced(fio_runs()["pair"]["json"], '"write" : {', 1, 2))
    assert result.read_iops == pytest.approx(3084, abs=1)
    assert not result.write_iops
    assert "whose writes follow the cut" in result.missing


@pytest.mark.parametrize("lost", ["out: (g=", ("out: (g=", "  WRITE:")])
def test_a_writer_that_the_banner_lost_keeps_its_writes(lost):
    lines = fio_runs()["pair"]["normal"].splitlines(keepends=True)
    [whole] = read("".join(lines))
    [result] = read("".join(line for line in lines if not line.startswith(lost)))
    assert result.write_bytes_per_s == whole.write_bytes_per_s > 0


def test_a_repeated_key_does_not_replace_the_first():
    text = fio_runs()["reader"]["json"].replace('"short_ios"', '"iops" : 700.9, "short_ios"', 1)
    [result] = read(text)
    assert result.read_iops == pytest.approx(699.67, abs=0.01)
    assert OTHER_JOBS in result.missing


@pytest.mark.parametrize(("p99", "expected"), [(800, 800e-6), (400, None), (2000, None)])
def test_percentiles_rise_and_end_at_the_most(p99, expected):
    [result] = read(
        "read: IOPS=500, BW=500MiB/s (524MB/s)(14.6GiB/30000msec)\n"
        "  clat (usec): min=100, max=900, avg=500.00, stdev=9.00\n"
        "   lat (usec): min=101, max=901, avg=501.00, stdev=9.00\n"
        f"  clat percentiles (usec):\n   | 50.00th=[  500],\n   | 99.00th=[ {p99}]\n"
    )
    assert result.read_latency.p99_s == pytest.approx(expected)
    document = json.loads(fio_runs()["reader"]["json"])
    times = {"min": 100_000, "max": 900_000, "mean": 500_000}
    table = {"50.000000": 500_000, "99.000000": p99 * 1000}
    document["jobs"][0]["read"] |= {"clat_ns": times | {"percentile": table}, "lat_ns": times}
    [result] = read(json.dumps(document))
    assert (result.read_latency and result.read_latency.p99_s) == pytest.approx(expected)


def test_the_table_of_the_syncs_is_not_taken_for_the_writes():
    lines = fio_runs()["wal"]["normal"].splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if "1.00th" in line)
    last = max(at for at, line in enumerate(lines) if "99.00th" in line)
    [result] = read("".join(lines[:first] + lines[last:]))
    assert (round(result.write_iops), result.write_latency.p99_s) == (91, None)


def test_a_group_that_only_reads_does_not_get_the_next_ones_total():
    text = fio_runs()["groups"]["normal"].replace("\nRun status group 1 (all jobs):\n", "")
    first, second = read(text)
    assert not first.write_bytes_per_s
    assert second.write_iops == pytest.approx(260, abs=1)
