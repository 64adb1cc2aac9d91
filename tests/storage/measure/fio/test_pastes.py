"""fio's output in the shapes that people paste into tickets."""

import json

import pytest

from benchmarks.rigs.running import shared_data
from iopath_bench import InputError, storage
from iopath_bench.core.record_files import encode_record
from iopath_bench.storage.report.storage import record_view
from tests.support.fio_runs import fio_runs

RATES = ("read_bytes_per_s", "read_iops", "write_bytes_per_s", "write_iops")
MIB = 2**20
PLAN = "a: (g=0): rw=read, bs=(R) 1024KiB-1024KiB, ioengine=libaio, iodepth=8\n"
HEADING = "a: (groupid=0, jobs=1): err= 0: pid=71: Mon Jun  2 10:00:30 2025\n"
READ = "  read: IOPS=500, BW=500MiB/s (524MB/s)(14.6GiB/30000msec)\n"
WRITE = "  write: IOPS=200, BW=200MiB/s (210MB/s)(6000MiB/30000msec); 0 zone resets\n"
WHOLE = f"{PLAN}fio-3.35\nStarting 1 process\n\n{HEADING}{READ}"
TOTALS = "Run status group 0 (all jobs):\n"
READ_TOTAL = "   READ: bw=500MiB/s (524MB/s), io=14.6GiB (15.7GB), run=30000-30000msec\n"
WRITE_TOTAL = "  WRITE: bw=200MiB/s (210MB/s), io=6000MiB (6291MB), run=30000-30000msec\n"
SERVERS = f"<n1> {PLAN}<n2> {PLAN}<n1> Starting 1 process\n<n2> Starting 1 process\n"
SERVER = f"{HEADING}{READ}\n{TOTALS}{READ_TOTAL}"
CLIENTS = (
    "All clients: (groupid=0, jobs=2): err= 0: pid=0: Mon Jun  2 10:00:30 2025\n"
    "  read: IOPS=1000, BW=1000Mi (1049M)(29.3GiB/30000msec)\n"
)
SYNCS = """fsync/fdatasync/sync_file_range:
  sync (usec): min=300, max=9000, avg=800.00, stdev=50.00
  sync percentiles (usec):
   | 50.00th=[  700], 99.00th=[ {}], 99.90th=[ 9000]
"""


@pytest.fixture
def judge(tmp_path):
    def run(text):
        (tmp_path / "saved").write_text(text)
        return storage(source=tmp_path / "saved")

    return run


def rates(result):
    return [getattr(result, name) for name in RATES]


def grepped(name, iops):
    """JSON without its groups' numbers."""
    return f'"jobname": "{name}", "read": {{"bw": {1024 * iops}, "iops": {iops}}},\n'


def about(figures):
    return [one and pytest.approx(one, rel=0.005) for one in figures]


def test_the_shared_pastes_give_their_right_results():
    folder = shared_data("pastes")
    labels = json.loads((folder / "expected.json").read_text())
    for name, right in ((n, one["right"]) for n, one in labels.items() if n.startswith("fio")):
        record = storage(source=folder / name)
        assert record.status == "pass", name
        for result, group in zip(record.storage, right["groups"], strict=True):
            assert rates(result) == about(group[key] for key in RATES), name
            sync = result.sync_latency
            assert (sync and sync.p99_s) == pytest.approx(group.get("sync_p99_s")), name
        if save_s := right.get("checkpoint_100GB_save_s"):
            assert record.estimates.checkpoint.parallel_save_s == pytest.approx(save_s, rel=0.005)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (READ + READ, [[500 * MIB, 500, None, None]] * 2),
        (READ + WRITE, [[500 * MIB, 500, 200 * MIB, 200]]),
        (f"{HEADING}{READ}{WRITE}".replace("\n", " "), [[500 * MIB, 500, 200 * MIB, 200]]),
        (
            f"{HEADING}  <b>write: IOPS=200</b>, BW=200MiB/s  <- slow",
            [[None, None, 200 * MIB, 200]],
        ),
        (f"{HEADING}{READ}".replace("\n", " "), [[500 * MIB, 500, None, None]]),
        ("read: IOPS=1,280, BW=80MiB/s (83.9MB/s)", [[80 * MIB, None, None, None]]),
        (f"{TOTALS}{READ_TOTAL}...\n", [[500 * MIB, None, None, None]]),
        (f"{TOTALS}{READ_TOTAL}\n...\n", [[500 * MIB, None, 0, None]]),
        (f"{TOTALS}[snip]\n{WRITE_TOTAL}", [[None, None, 200 * MIB, None]]),
        (
            f"{TOTALS}{READ_TOTAL}  ^ fine, but see\n{WRITE_TOTAL}",
            [[500 * MIB, None, None, None], [None, None, 200 * MIB, None]],
        ),
        ("  read: IOPS=42", [[None] * 4]),
        ("read: IOPS=0, BW=80MiB/s (83.9MB/s)(1GiB/12800msec)", [[80 * MIB, 0, None, None]]),
        ("READ: io=600MB, aggrb=20480KB/s, minb=20480KB/s", [[20 * MIB, None, None, None]]),
        ("3;fio-3.35;a;0;0;1024000;102400;25;10000;4;9", [[100 * MIB, 25, None, None]]),
        ("3;fio-3.35;a;0;0;1024000;102400;2", [[100 * MIB, None, None, None]]),
        ("3;fio-3.35;a;0;0;1024000;102400;3.083;10000;4;9", [[100 * MIB, None, None, None]]),
        ("3;fio-3.35;a;0;0;1,024,000;102,400;25;10,000;4;9", [[None] * 4]),
        (
            '{\n ...\n "read" : {\n "io_bytes" : 2048,\n "bw" : 1024,\n "iops" : 8.5,\n ...\n',
            [[MIB, 8.5, None, None]],
        ),
        ('{"jobname": "a", "write": {"bw": 2048, "iops": 9}}', [[None, None, 2 * MIB, 9]]),
    ],
)
def test_what_is_there_is_used_and_what_is_not_is_null(judge, text, expected):
    results = judge(text).storage
    assert list(map(rates, results)) == list(map(about, expected))
    assert all(result.missing and not result.error for result in results)


def test_the_banners_of_a_clients_servers_are_not_runs_of_their_own(judge):
    banners = f"{PLAN}Starting 1 process\n".replace("a: ", "reader: ") * 2
    line = fio_runs()["reader"]["terse"]
    [result] = judge(banners + line + line + line.replace("reader", "All clients")).storage
    assert result.read_iops == pytest.approx(1400, rel=0.01)


@pytest.mark.parametrize(
    ("text", "iops"),
    [
        (CLIENTS, [1000]),
        (CLIENTS + CLIENTS, [1000, 1000]),
        (TOTALS + READ_TOTAL + CLIENTS, [1000]),
        (SERVER + SERVER.replace("pid=71", "pid=72") + CLIENTS, [1000]),
        (f"{SERVERS}...\n{CLIENTS}", [1000]),
        (f"{SERVERS}{SERVER}...\n{CLIENTS}", [1000]),
        (f"{SERVERS}{SERVER}{SERVER}{CLIENTS}", [1000]),
        (f"{SERVER.replace('10:00', '09:00')}\nAnd on two nodes:\n{CLIENTS}", [500, 1000]),
        (SERVER.replace("err= 0", "err= 5") + CLIENTS, [None, 1000]),
        ('{"jobname": "All clients", "read": {"bw": 1024000, "iops": 1000}}', [1000]),
        (grepped("a", 300) + grepped("b", 200) + grepped("All clients", 1000), [300, 200]),
        ("3;fio-3.35;All clients;0;0;10240000;1024000;1000;10000;4;9", [1000]),
    ],
)
def test_a_clients_sum_stands_for_the_servers_that_were_left_out(judge, text, iops):
    results = judge(text).storage
    assert [one.read_iops for one in results] == iops
    assert [one.read_bytes_per_s for one in results] == about(one and one * MIB for one in iops)


@pytest.mark.parametrize("form", ["json", "normal"])
def test_one_servers_groups_do_not_pass_for_those_of_two(judge, form):
    text = fio_runs()["groups"][form]
    record = judge("<n1> Starting 3 processes\n" * 2 + text.split("Starting 3 processes")[-1])
    assert [one.missing for one in record.storage] == [("every server's report",)] * 2


def test_a_job_that_fio_left_out_for_moving_nothing_fails_its_group(judge):
    record = judge(f"{WHOLE.replace('1 process', '2 processes')}\n{TOTALS}{READ_TOTAL}")
    assert record.storage[0].error == "a job moved no data"


def test_of_a_run_in_several_formats_the_least_damaged_counts_once(judge):
    text = fio_runs()["clones"]["all"]
    second, end = text.index('"jobname"', text.index('"jobname"') + 1), text.rindex("\n}\n")
    [result] = judge(f"{text[:second]}\n...{text[end:]}").storage
    assert (round(result.read_iops, -1), result.missing) == (1290, ())


def test_some_of_a_groups_jobs_do_not_pass_for_all_of_it(judge):
    record = judge(WHOLE.replace("1 process", "4 processes"))
    assert (record.status, rates(record.storage[0])) == ("unknown", [None] * 4)
    assert "those shown moved 524 MB/s" in record.findings[0].message


@pytest.mark.parametrize(
    "text",
    [
        f"fio: pid=71, err=28/file:io_u.c:1, func=io_u error, error=No space\n{READ}",
        f"fio: io_u error on file /d/f: Input/output error: read offset=0, buflen=4096\n{READ}",
        f"{PLAN}Starting 1 process\n^Cbs: 1 (f=1): [R(1)][0.0%][eta 14d:03h:00m:00s]\n",
        f"{PLAN}Starting 1 process\n\n\nRun status group 0 (all jobs):\n",
        HEADING.replace("err= 0", "err= 5 (file:io_u.c:1)"),
        (3 * PLAN + WHOLE).replace("err= 0", "err= 5").replace("\n", " "),
    ],
)
def test_a_trimmed_failure_fails(judge, text):
    record = judge(text)
    assert (record.status, rates(record.storage[0])) == ("fail", [None] * 4)


def test_each_host_is_judged_by_itself_and_the_slowest_sets_the_estimates(judge):
    outputs = {
        "n1": WHOLE,
        "n2": WHOLE.replace("BW=500MiB/s (524MB/s)", "BW=100MiB/s (105MB/s)"),
        "n3": "bash: fio: command not found\n",
        "n4": WHOLE.replace("err= 0", "err= 5"),
    }
    lines = [
        (at, host, line) for host, t in outputs.items() for at, line in enumerate(t.split("\n"))
    ]
    record = judge("".join(f"{host}: {line}\n" for _, host, line in sorted(lines)))
    states = [(one.host, one.complete, bool(one.error)) for one in record.storage]
    assert states == [("n1", 1, 0), ("n2", 1, 0), ("n3", 0, 0), ("n4", 0, 1)]
    assert (record.status, record.estimates.host) == ("fail", "n2")
    assert record.estimates.checkpoint.load_s == pytest.approx(1e11 / (100 * MIB), rel=0.005)
    assert "failed, on n4" in str(list(record_view(record)))


@pytest.mark.parametrize("form", ["json", "normal"])
def test_sync_latency_is_read_and_shown(judge, form):
    text = fio_runs()["wal"]["json"]
    true = json.loads(text)["jobs"][0]["sync"]["lat_ns"]["percentile"]["99.000000"] / 1e9
    record = judge(fio_runs()["wal"][form])
    assert record.storage[0].sync_latency.p99_s == pytest.approx(true, rel=0.01)
    assert "wal, sync" in str(list(record_view(record)))
    assert (record.status, record.estimates.checkpoint.parallel_save_s) == ("pass", None)


def test_sync_tables_pasted_alone_are_a_result_each(judge):
    record = judge(f"SSD:\n{SYNCS.format(2000)}\nHard disk:\n{SYNCS.format(8000)}")
    assert [one.sync_latency.p99_s for one in record.storage] == pytest.approx([0.002, 0.008])
    assert (record.status, rates(record.storage[0])) == ("pass", [None] * 4)


def test_jobs_chained_with_wait_for_are_each_reported_alone(judge):
    document = json.loads(fio_runs()["clones"]["json"])
    later = document["jobs"][2]
    later["jobname"], later["job options"]["wait_for"] = "later", "clones"
    results = judge(json.dumps(document)).storage
    assert [(one.name, round(one.read_iops, -1)) for one in results] == [
        ("clones", 860),
        ("later", 430),
    ]


def test_text_shows_wait_for_only_in_its_command_line(judge):
    text = fio_runs()["pair"]["normal"]
    [added_up] = judge(text).storage
    assert "wait_for" in added_up.missing[0]
    results = judge(f"$ fio --name=in --name=out --wait_for=in\n{text}").storage
    assert [one.name for one in results] == ["in", "out"]


@pytest.mark.parametrize(
    ("command", "finding", "is_estimated"),
    [
        ("$ fio --name=a --rw=read --direct=1\n", None, True),
        ("$ fio --name=a --rw=read\n", "storage.buffered", False),
        ("[global]\ndirect=0\n", "storage.buffered", False),
        ("", "storage.maybe-buffered", True),
    ],
)
def test_buffered_text_gives_no_estimates(judge, command, finding, is_estimated):
    record = judge(command + WHOLE)
    assert {one.id for one in record.findings} - {"storage.measured"} == {finding} - {None}
    assert bool(record.estimates.accelerators_fed) == is_estimated


def test_buffered_json_gives_no_estimates(judge):
    text = fio_runs()["reader"]["json"]
    assert judge(text).estimates.checkpoint.load_s
    estimates = judge(text.replace('"direct" : "1"', '"direct" : "0"')).estimates
    assert (estimates.accelerators_fed, estimates.checkpoint.load_s) == ((), None)


@pytest.mark.parametrize(
    "text",
    [
        f"$ fio --name=a --http_s3_key=HUSH --rw=read\n{WHOLE}",
        WHOLE.replace("a: ", "https://me:HUSH@store/a?sig=HUSH: "),
        WHOLE.replace("libaio", "external:/opt/HUSH/engine.so"),
        f"{WHOLE}fio: failed parsing http_pass=HUSH\n",
        f"fio: io_u error on file /HUSH/f: Input/output error: read offset=0\n{READ}",
        f"{WHOLE}fio: job 'HUSH' (state=5) hasn't exited in 300 seconds, it appears to be stuck.\n",
        '{"fio version": "fio-3.35", "global options": {"http_pass": "HUSH"}, "jobs": [{"jobname":'
        ' "a", "job options": {"filename": "/HUSH"}, "read": {"bw": 1}}]}',
    ],
)
def test_options_and_file_names_stay_out_of_the_record(judge, text):
    assert b"HUSH" not in encode_record(judge(text))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('"iops" : 12.5,\n"iops" : 0.0,\n', 'under a "read" or "write" line'),
        ("  | 99.00th=[ 2000], 99.50th=[ 2100],\n", "lacks the `read: IOPS=`"),
        (CLIENTS.replace("groupid=0", "groupid=1"), "lacks the servers' own reports"),
        ("3,fio-3.35,a,0,0,1024000,102400,25,10000\n", "only `;` between"),
        ("IOPS=500, BW=500MiB/s (524MB/s)\n", "lack the `read:` or `write:`"),
        ("fio: failed parsing http_pass=HUSH\n", 'failed parsing http_pass"'),
    ],
)
def test_a_refusal_names_what_is_missing(judge, text, phrase):
    with pytest.raises(InputError, match=phrase):
        judge(text)
