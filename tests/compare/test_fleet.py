import gzip
import random

import pytest
from msgspec.structs import replace

from benchmarks.rigs.fleets import PLANTED, fleet_node, gpu_server, name_of, write_fleet, write_runs
from iopath_bench import InputError, fleet, save_record
from iopath_bench.core.profiles import load_profile
from tests.support.nodes import judged, measured, server


def write_nodes(folder, records):
    return write_runs(folder, map(judged, records))


def test_it_finds_the_planted_outliers_and_no_others(tmp_path):
    result = fleet(write_fleet(tmp_path, 100))
    found = {one.node: [reason.name for reason in one.reasons] for one in result.fleet.outliers}
    assert found.keys() == set(map(name_of, PLANTED))
    for place, (reason, _) in PLANTED.items():
        assert any(name.startswith(reason) for name in found[name_of(place)])
    assert [len(group.nodes) for group in result.fleet.groups] == [90, 10]
    statuses = [one.status for one in result.fleet.outliers]
    assert (result.status, statuses) == ("fail", sorted(statuses))


@pytest.mark.parametrize("seed", range(5))
def test_a_few_healthy_nodes_pass_and_one_at_half_speed_shows(tmp_path, seed):
    chance = random.Random(seed)
    nodes = [fleet_node(place, chance, planted={}) for place in range(1, 9)]
    assert fleet(write_runs(tmp_path, nodes)).status == "pass"
    nodes[0] = fleet_node(1, chance, planted={}, ceiling=0.5)
    assert [one.node for one in fleet(write_runs(tmp_path, nodes)).fleet.outliers] == [name_of(1)]


def test_a_missing_gpu_is_said_once(tmp_path):
    nodes = [measured(f"n{n}", server(gpus=4 if n else 3)) for n in range(8)]
    [outlier] = fleet(write_nodes(tmp_path, nodes)).fleet.outliers
    assert [one.name for one in outlier.reasons if one.name.startswith("GPU")] == ["GPUs"]


def test_two_common_builds_are_two_groups(tmp_path):
    nodes = [measured(f"n{n}", server(gpus=4 + 4 * (n % 2))) for n in range(12)]
    result = fleet(write_nodes(tmp_path, nodes))
    assert (result.status, len(result.fleet.groups)) == ("pass", 2)


def test_a_node_with_no_gpu_left_stays_with_its_peers(tmp_path):
    nodes = [measured(f"n{n}", server(gpus=min(n, 1))) for n in range(8)]
    [outlier] = fleet(write_nodes(tmp_path, nodes)).fleet.outliers
    assert (outlier.node, outlier.status) == ("n0", "fail")


def test_a_fault_that_all_share_still_names_each_node(tmp_path):
    result = fleet(
        write_nodes(tmp_path, [measured(f"n{n}", server(slow_gpu=(4, 8))) for n in range(6)])
    )
    assert [one.status for one in result.fleet.outliers] == ["fail"] * 6


@pytest.mark.parametrize(
    ("healthy", "lesser", "outliers"),
    [(1, 1, 1), (1, 2, 2), (6, 2, 2), (30, 6, 6), (20, 5, 0), (4, 6, 0)],
)
def test_nodes_with_fewer_gpus_fail_unless_a_profile_allows_it(tmp_path, healthy, lesser, outliers):
    counts = [8] * healthy + [7] * lesser
    write_runs(tmp_path, [gpu_server(f"n{n}", gpus=count) for n, count in enumerate(counts)])
    result = fleet(tmp_path)
    failed = [one for one in result.fleet.outliers if one.status == "fail"]
    assert (len(failed), result.status) == (outliers, "fail")
    allowing = load_profile(fleet={"allow_less_hardware": ["GPUs", "active NVLinks"]})
    assert fleet(tmp_path, profile=allowing).status in ("pass", "warn")


def test_memory_at_the_edge_of_a_rounding_is_the_same(tmp_path):
    sizes = [2000 * 2**30 + (2**22 if n else -(2**22)) for n in range(6)]
    nodes = [measured(f"n{n}", machine_changes={"memory_bytes": b}) for n, b in enumerate(sizes)]
    assert fleet(write_nodes(tmp_path, nodes)).status == "pass"


def test_a_later_quick_audit_does_not_stand_for_a_full_one(tmp_path):
    write_nodes(tmp_path, [measured(f"n{n}", ceiling=4000 if n else 2000) for n in range(6)])
    later = replace(measured("n0"), started_at="2027-01-01T00:00:00+00:00")
    save_record(judged(later, load_profile("quick")), tmp_path / "later.json")
    assert [one.node for one in fleet(tmp_path).fleet.outliers] == ["n0"]


def test_a_hosts_latest_record_stands_for_it(tmp_path):
    earlier = replace(measured("n0", read=1e9), started_at="2025-01-01T00:00:00+00:00")
    write_nodes(tmp_path, [earlier, *(measured(f"n{n}") for n in range(6))])
    assert (fleet(tmp_path).status, fleet(tmp_path).fleet.superseded_count) == ("pass", 1)
    assert fleet(tmp_path, every_record=True).status == "fail"


def test_damaged_records_are_listed_and_the_rest_go_on(cli, tmp_path):
    (folder := tmp_path / "records" / "rack 1").mkdir(parents=True)
    whole = (write_nodes(folder, [measured(f"n{n}") for n in range(6)]) / "0.json").read_bytes()
    (folder / "0.json").unlink()
    (folder / "0.json.gz").write_bytes(gzip.compress(whole))
    (folder / "cut.json").write_bytes(whole[:900])
    (folder / "newer.json").write_bytes(whole.replace(b'"format": 1', b'"format": 2'))
    for _ in range(2):  # the second time, its own result lies among them
        outcome = cli("fleet", "records", "gone.json", "--out", "records/fleet.json")
        assert outcome.code == 3
        for phrase in ("of 6 nodes", "cut.json: is cut off", "format 2", "gone.json"):
            assert phrase in outcome.stdout


def test_records_can_be_any_iterable_of_files(tmp_path):
    write_runs(tmp_path, map(gpu_server, "abc"))
    assert fleet(tmp_path.glob("*.json")).fleet.groups[0].nodes == ("a", "b", "c")


def test_with_nothing_to_read_it_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"holds no \.json file"):
        fleet(tmp_path)
    (tmp_path / "a.json").write_text("{}")
    with pytest.raises(InputError, match="no node's record could be read"):
        fleet(tmp_path)
