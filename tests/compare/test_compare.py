import random

import pytest
from msgspec.structs import replace

from benchmarks.rigs.fleets import (
    fleet_node,
    write_runs,
)
from iopath_bench import compare, save_record
from iopath_bench.audit.judge.checks import Attempt
from iopath_bench.audit.judge.outcomes import Stop
from iopath_bench.storage.record import StorageResult
from tests.support.gates import (
    changes,
    on_a_virtual_disk,
)
from tests.support.nodes import judged, measured, server


def test_repeats_of_the_same_thing_are_no_regression():
    chance = random.Random(0)
    runs = [fleet_node(1, chance, planted={}) for _ in range(12)]
    verdicts = [compare(old, new).status for old in runs[:6] for new in runs[6:]]
    assert set(verdicts) <= {"pass", "warn"}


@pytest.mark.parametrize(
    ("slower", "stage"),
    [({"ceiling": 3500}, "step"), ({"decode": 2000}, "decode"), ({"files": 2000}, "storage")],
)
def test_a_regression_names_the_stage_that_explains_it(slower, stage):
    result = compare(measured(), measured(**slower))
    assert (result.status, result.comparison.explaining_stage) == ("fail", stage)
    assert changes(result)["delivered_samples_per_s", ""] == "regression"
    reverse = compare(measured(**slower), measured())
    assert (reverse.comparison.change, reverse.comparison.explaining_stage) == (
        "improvement",
        stage,
    )


def test_a_fall_must_be_beyond_both_noise_and_five_percent(tmp_path):
    assert compare(measured(), measured(ceiling=3850)).comparison.change == "unchanged"
    once = compare(measured(), measured(read=5.8e9))
    assert (once.comparison.change, once.status) == ("within-noise", "warn")

    def runs(name, rate):
        records = (measured(read=rate * share) for share in (0.99, 1, 1.01, 1))
        return write_runs(tmp_path / name, records)

    old = runs("old", 6.5e9)
    assert compare(old, runs("slower", 5.8e9)).comparison.change == "regression"
    assert compare(old, runs("a little slower", 6.25e9)).comparison.change == "unchanged"


def test_slower_cores_under_the_same_set_up_count_as_noise_up_to_a_limit():
    def run(rate, cpu_reference_s):
        record = measured(decode=rate)
        trials = (
            replace(one, evidence=replace(one.evidence, cpu_reference_s=cpu_reference_s))
            for one in record.feed.trials
        )
        record.feed = replace(record.feed, trials=tuple(trials))
        return record

    assert compare(run(2000, 1), run(1400, 1.4)).comparison.change == "within-noise"
    assert compare(run(2000, 1), run(1000, 2)).comparison.change == "inconclusive"
    assert compare(run(2000, 1), run(1400, 1)).comparison.change == "regression"


def test_unlike_settings_are_neither_a_pass_nor_a_regression():
    new = measured(ceiling=2000)
    new.feed = replace(new.feed, batch_size=32)
    new.settings["saturate"]["batch_size"] = 32
    result = compare(measured(), new)
    assert (result.status, changes(result)["ceiling_samples_per_s", ""]) == ("unknown", "unlike")
    assert changes(result)["storage_read_bytes_per_s", "sequential-read"] == "unchanged"
    assert [(one.name, one.old, one.new) for one in result.comparison.differences] == [
        ("batch size", "256", "32")
    ]


def test_it_shows_what_differed_and_exits_1(cli, tmp_path):
    new = measured(tree=server(slow_gpu=(4, 8)), machine_changes={"gpu_driver": "590.1"})
    save_record(judged(measured()), tmp_path / "old.json")
    save_record(judged(new), tmp_path / "new.json")
    outcome = cli("compare", "old.json", "new.json", "--out", "both.json")
    assert outcome.code == 1
    for phrase in ("REGRESSION", "slowest GPU link", "580.65.06", "590.1"):
        assert phrase in outcome.stdout
    assert cli("report", "both.json").stdout == outcome.stdout


def test_a_lost_device_or_check_is_no_pass():
    old = judged(measured())
    assert compare(old, measured(tree=server(drives=1))).status == "fail"
    assert compare(old, measured("another", tree=server(drives=1))).status == "pass"
    namesake = measured(tree=server(drives=1), machine_changes={"cpu_model": "EPYC"})
    assert compare(old, namesake).status == "pass"
    assert compare(old, judged(measured(), copy=Attempt([], Stop("no CUDA.")))).status == "unknown"


def test_a_shared_disk_must_fall_further_than_the_nodes_own():
    runs = measured(), measured(read=3e9)
    assert compare(*runs).comparison.change == "regression"
    assert compare(*map(on_a_virtual_disk, runs)).comparison.change == "within-noise"


def test_records_with_nothing_in_common_are_no_pass():
    only_fio = replace(measured(), feed=None, pci=None, links=[])
    only_fio.storage = [StorageResult(name="other", complete=True, read_bytes_per_s=1e9)]
    assert compare(measured(), only_fio).status == "unknown"


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: text.replace('"format": 1', '"format": 99'), "format 99"),
    ],
)
def test_a_cut_or_newer_record_is_refused(cli, tmp_path, damage, phrase):
    save_record(measured(), old := tmp_path / "old.json")
    (tmp_path / "new.json").write_text(damage(old.read_text()))
    cli("compare", "old.json", "new.json").assert_error(2, "new.json", phrase)
