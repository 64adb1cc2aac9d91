"""`fleet` exits 0 only where every node was compared, and none is worse."""

import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from benchmarks.rigs.fleets import (
    CODES,
    judge_nodes,
    on_host,
    scaled,
    write_runs,
)
from iopath_bench import InputError, compare, fleet
from iopath_bench.bench.record.llm import Failures
from iopath_bench.core.findings import Finding
from iopath_bench.system import machine
from tests.support.gates import (
    DAY_S,
    later,
    said,
    saved,
    with_case,
)
from tests.support.nodes import measured

AUDIT = saved("audit")


def nodes(shares, spread=0.02, seed=0, record=AUDIT):
    chance = random.Random(seed)
    return [on_host(scaled(record, s, chance, spread), f"n{n}") for n, s in enumerate(shares)]


def named(result, *statuses):
    return {one.node for one in result.fleet.outliers if one.status in statuses}


@pytest.fixture
def judge(tmp_path):
    return lambda records, **options: fleet(write_runs(tmp_path / "all", records), **options)


@pytest.mark.parametrize(
    ("healthy", "slow"),
    [
        *((20 - count, [0.5] * count) for count in (1, 3, 7, 9, 10, 11, 16)),
        (9, [0.4]),
        (9, [0.7]),
        (3, [0.5] * 3),
        (100, [0.75] * 100),
        (7, [0.7] * 7 + [0.4] * 6),
        (10, [0.5] * 9 + [0.01]),
    ],
)
def test_the_slow_part_of_any_size_is_named(healthy, slow):
    status, outliers = judge_nodes(nodes([*slow, *[1] * healthy]))
    assert (status, outliers) == ("fail", {f"n{n}": "fail" for n in range(len(slow))})


@pytest.mark.parametrize(
    "shares",
    [[0.5, 1], [0.5, 0.5, 1], [0.5, 1, 1], [0.5, 1, 1, 1], [0.5, 0.5, 0.5, 1], [0.5, *[1] * 4]],
)
def test_a_few_nodes_are_compared_too(shares):
    status, outliers = judge_nodes(nodes(shares))
    assert CODES[status] in (1, 3)
    assert outliers.keys() == {f"n{n}" for n, share in enumerate(shares) if share < 1}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "shares", [[0.4, *[1] * 9], [0.5] * 10 + [1] * 10, [0.9**n for n in range(20)]]
)
def test_noise_hides_no_large_gap(shares, seed):
    assert CODES[judge_nodes(nodes(shares, 0.12, seed))[0]] in (1, 3)


def with_jobs(name, sequential, random_read):
    jobs = [scaled(AUDIT, sequential).storage[0], scaled(AUDIT, random_read).storage[1]]
    return on_host(replace(AUDIT, storage=jobs), name)


@pytest.mark.parametrize(
    ("sequential", "random_read", "expected"),
    [(0.39, 1.18, 0), (0.47, 0.69, 0), (1, 0.5, 3), (0.47, 0.6, 3), (0.3, 1, 1)],
)
def test_two_nodes_are_judged_as_two_runs_are(sequential, random_read, expected):
    """A lone dip in bandwidth passes. The first two are the widest among twenty real audits."""
    pair = with_jobs("a", 1, 1), with_jobs("b", sequential, random_read)
    assert (CODES[compare(*pair).status], CODES[judge_nodes(pair)[0]]) == (expected, expected)


@pytest.mark.parametrize("others", [[1, 0.5], [1, 1.01, 0.99]], ids=["repeated", "peers agree"])
def test_a_dip_in_bandwidth_does_not_pass_where_peers_tell_more(others):
    records = [with_jobs(f"n{n}", share, 1) for n, share in enumerate([0.49, *others])]
    assert CODES[judge_nodes(records)[1]["n0"]] != 0


def test_one_fast_node_does_not_fail_the_rest():
    assert judge_nodes(nodes([2.5, *[1] * 19])) == ("warn", {"n0": "warn"})
    assert judge_nodes(nodes([2.5, 2.5, *[1] * 18]))[0] == "unknown"


def test_a_gpu_that_is_15_percent_slow_fails():
    records = [measured(f"n{n}", ceiling=4000 if n else 3400) for n in range(8)]
    assert judge_nodes(records) == ("fail", {"n0": "fail"})


@pytest.mark.parametrize("spread", [0, 0.02, 0.06, 0.12])
def test_healthy_fleets_of_any_size_pass(spread):
    sizes = [*range(2, 13), 16, 20, 30, 50, 200]
    statuses = {size: judge_nodes(nodes([1] * size, spread, size))[0] for size in sizes}
    assert {size for size, status in statuses.items() if CODES[status]} == set()


def test_a_node_with_no_peer_is_no_pass(judge):
    assert judge(nodes([1])).status == "unknown"
    result = judge([*nodes([1] * 6), on_host(AUDIT, "odd", cpu_model="another")])
    assert (result.status, "odd was not compared" in said(result)) == ("unknown", True)


def test_a_node_that_lacks_a_figure_or_ran_otherwise_is_no_pass():
    first, *others = nodes([1] * 8)
    longer = first.settings | {"storage": first.settings["storage"] | {"job_s": 60}}
    cached = [replace(one, from_memory=True) for one in first.storage]
    for odd in ({"storage": first.storage[:1]}, {"storage": cached}, {"settings": longer}):
        assert judge_nodes([replace(first, **odd), *others]) == ("unknown", {"n0": "unknown"})


@pytest.mark.parametrize(
    ("kind", "fields", "status"),
    [
        ("train", {"samples_per_s": lambda rate: rate / 4}, "fail"),
        ("train", {"skipped": "out of memory.", "is_out_of_memory": True}, "unknown"),
        ("max-batch", {"largest_batch": 16}, "fail"),
        ("infer", {"p50_s": lambda time_s: 4 * time_s}, "fail"),
        ("ops", {"bytes_per_s": lambda rate: rate / 10}, "fail"),
    ],
)
def test_benchmarks_are_compared_too(kind, fields, status):
    first, *others = (on_host(saved(kind), f"n{n}") for n in range(6))
    assert judge_nodes([first, *others])[1] == {}
    assert judge_nodes([with_case(first, **fields), *others]) == (status, {"n0": status})


def test_a_server_that_alone_drops_requests_fails():
    first, *others = (on_host(saved("llm"), f"n{n}") for n in range(6))
    first = with_case(first, failures=(Failures(kind="cut", count=1, example="closed"),))
    first.findings = [Finding(id="llm.cut", status="warn", subject="2 at once", message="1 of 40.")]
    assert judge_nodes([first, *others]) == ("fail", {"n0": "fail"})


def test_a_later_run_of_another_test_does_not_stand_for_a_slow_one():
    trains = [on_host(saved("train"), f"n{n}") for n in range(5)]
    trains[0] = with_case(trains[0], samples_per_s=1)
    others = [later(with_case(one, model="vit", samples_per_s=9), 600) for one in trains]
    assert judge_nodes([*trains, *others]) == ("fail", {"n0": "fail"})


@pytest.mark.parametrize("ids", [{}, {"boot_id": "of the image", "hardware_id": "of the image"}])
def test_runs_that_overlap_are_not_one_nodes_history(judge, ids):
    records = [
        later(on_host(r, "trainer", **ids), n) for n, r in enumerate(nodes([0.1, *[1] * 19]))
    ]
    result = judge(records, expect=20)
    assert (result.status, result.fleet.superseded_count) == ("fail", 0)
    [outlier] = result.fleet.outliers
    assert outlier.node == f"trainer ({outlier.source})"
    assert outlier.source.endswith("/0.json")


def booted(seconds):
    return later(AUDIT, seconds).started_at


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ({}, {}, True),
        ({"hardware_id": "a"}, {}, True),
        ({"hardware_id": "a", "boot_id": "1"}, {"hardware_id": "a", "boot_id": "2"}, True),
        ({"boot_id": "1"}, {"boot_id": "2", "booted_at": booted(600)}, True),
        ({"boot_id": "1"}, {"boot_id": "2", "booted_at": booted(-600)}, False),
        ({"hardware_id": "a"}, {"hardware_id": "b"}, False),
    ],
    ids=["no ids", "not as root", "new image", "rebooted", "both were up", "other hardware"],
)
def test_a_host_audited_again_counts_once_and_its_namesake_twice(judge, first, second, is_one):
    slow, again, *others = nodes([0.1, *[1] * 6])
    result = judge(
        [on_host(slow, "a", **first), later(on_host(again, "a", **second), 3600), *others]
    )
    assert (CODES[result.status], result.fleet.superseded_count) == ((0, 1) if is_one else (1, 0))


@pytest.mark.parametrize(("second", "status"), [("ab", "pass"), ("ac", "pass"), ("cd", "fail")])
def test_gpus_tell_namesakes_apart_unless_one_is_the_same(second, status):
    def run(uuids, **rates):
        record = measured("n0", **rates)
        cards = (replace(c, uuid=u) for c, u in zip(record.gpu_driver.cards, uuids, strict=True))
        return replace(record, gpu_driver=replace(record.gpu_driver, cards=tuple(cards)))

    records = [run("ab", ceiling=1000), later(run(second), 3600), measured("n1")]
    assert judge_nodes(records)[0] == status


def test_ids_are_hashed_and_the_boot_has_its_time(tmp_path, monkeypatch):
    (file := tmp_path / "product_uuid").write_text(uuid := "ec2e1916-9099-7caf-fd21-012345abcdef")
    monkeypatch.setattr(machine, "_HARDWARE_ID_FILE", str(file))
    first = machine.read_machine(asks_driver=False)
    file.write_text(uuid.upper())  # as older kernels give it
    assert machine.read_machine(asks_driver=False).hardware_id == first.hardware_id
    assert first.hardware_id not in (first.boot_id, None)
    assert uuid[:8] not in repr(first)
    with open("/proc/uptime") as uptime:
        up_s = (datetime.now(UTC) - datetime.fromisoformat(first.booted_at)).total_seconds()
        assert up_s == pytest.approx(float(uptime.read().split()[0]), abs=30)


def test_copies_of_a_record_are_one_node(judge):
    assert judge(nodes([1]) * 5).fleet.groups[0].nodes == ("n0",)


def test_damaged_records_leave_the_rest_judged(tmp_path):
    folder = write_runs(tmp_path, [*nodes([0.1, *[1] * 7]), replace(AUDIT, started_at="noon")])
    (folder / "7.json").write_bytes((folder / "7.json").read_bytes()[:500])
    assert (named(fleet(folder), "fail"), len(fleet(folder).fleet.damaged)) == ({"n0"}, 2)
    (folder / "0.json").unlink()
    assert fleet(folder).status == "unknown"


@pytest.mark.parametrize("count", [1, 10, 15])
def test_a_record_far_older_than_its_peers_is_named(judge, count):
    records = [later(one, -400 * DAY_S * (n < count)) for n, one in enumerate(nodes([1] * 20))]
    result = judge(records)
    assert (result.status, named(result, "unknown")) == ("unknown", {f"n{n}" for n in range(count)})
    assert "400 days older than its peers'" in said(result)


def test_one_node_audited_much_later_leaves_the_rest_fresh(judge):
    records = nodes([1] * 6)
    assert CODES[judge([*records, later(records[0], 400 * DAY_S)]).status] == 0


def test_the_command_takes_hosts_a_count_and_an_age(cli, tmp_path):
    now = replace(AUDIT, started_at=datetime.now(UTC).isoformat())
    first, second, third = nodes([1] * 3, record=now)
    write_runs(
        tmp_path / "all", [later(first, -3 * DAY_S), second, on_host(third, "n2.example.org")]
    )
    (tmp_path / "up").write_text("# rack 1\nn0 slots=8\nN1.example.org:8\r\nn2\n")
    (tmp_path / "more").write_text("n0,n1,n2.example.com\n")
    for options, code, phrase in (
        (["--expect", "up", "--max-age", "7d"], 0, "none stands out"),
        (["--expect", "more"], 3, "n2.example.com: it was expected"),
        (["--expect", "3"], 0, "none stands out"),
        (["--expect", "4"], 3, "Only 3 of the 4 expected"),
        (["--max-age", "24h"], 3, "stale record: 3 days old"),
    ):
        outcome = cli("fleet", "all", *options)
        assert (outcome.code, phrase in outcome.stdout) == (code, True), outcome.stdout


@pytest.mark.parametrize(
    ("text", "phrase"), [("gpu[01-04]", "not a host name"), ("# none", "no host")]
)
def test_a_hosts_file_that_cannot_be_used_is_refused(judge, tmp_path, text, phrase):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=phrase):
        judge(nodes([1] * 2), expect=tmp_path / "hosts")


@pytest.mark.parametrize("size", [4, 5, 6])
@pytest.mark.parametrize("seed", range(5))
def test_a_handful_that_agree_show_a_slow_virtual_disk(size, seed):
    status, outliers = judge_nodes(nodes([0.6, *[1] * (size - 1)], seed=seed))
    assert (CODES[status] in (1, 3), list(outliers)) == (True, ["n0"])


@pytest.mark.parametrize(("days", "expected"), [(29, 0), (30, 3)])
def test_a_record_is_stale_from_thirty_days_on(judge, days, expected):
    first, *others = nodes([1] * 6)
    assert CODES[judge([later(first, -days * DAY_S), *others]).status] == expected


def test_nodes_with_no_figure_are_no_pass_however_many_they_are():
    records = nodes([1] * 10)
    records[2:] = (replace(one, storage=[]) for one in records[2:])
    assert judge_nodes(records) == ("unknown", {f"n{n}": "unknown" for n in range(2, 10)})
