"""What a profile or a baseline expects of a node's devices, storage and feed."""

import pytest
from msgspec.structs import replace

from iopath_bench import save_record
from iopath_bench.audit.command import prepare_audit
from iopath_bench.audit.judge.baseline import expectations_from
from iopath_bench.audit.judge.checks import Attempt
from iopath_bench.audit.judge.outcomes import Stop
from iopath_bench.audit.settings import AuditOptions
from iopath_bench.core.findings import Finding
from iopath_bench.core.options import resolve
from iopath_bench.core.profiles import load_profile
from tests.support.feeds import judged_feed, trial
from tests.support.nodes import DEFAULT, expecting, judged, measured, server, troubles

TRAINING_NODE = load_profile("training-node")


def message(audit, finding_id):
    return next(one.message for one in audit.findings if one.id == finding_id)


def like(baseline):
    expect, _ = expectations_from(judged(baseline), DEFAULT.audit, baseline.settings)
    return replace(DEFAULT, audit=replace(DEFAULT.audit, expect=expect))


def with_writes(write=6e9, **changes):
    audit = measured(**changes)
    audit.settings["storage"]["write"] = True
    rates = {"read_bytes_per_s": 0, "read_iops": 0, "write_bytes_per_s": write, "write_iops": 1}
    audit.storage.append(replace(audit.storage[0], pattern="sequential-write", **rates))
    return audit


def test_a_sound_server_passes_as_a_training_node():
    audit = judged(with_writes(), TRAINING_NODE)
    assert {check.status for check in audit.checks} == {audit.status} == {"pass"}


def test_a_floor_for_writes_is_no_pass_without_writes():
    assert troubles(judged(measured(), TRAINING_NODE)) == {"storage.writes-unchecked": "unknown"}


def test_a_floor_for_writes_runs_them_unless_they_are_refused(tmp_path):
    def writes(profile, **flags):
        return prepare_audit(resolve(AuditOptions, profile=profile, **flags))[0].storage.write

    save_record(judged(with_writes()), good := tmp_path / "good.json")
    assert [writes("training-node"), writes("default", baseline=good)] == [True, True]
    assert [writes("training-node", write=False), writes("quick")] == [False, False]


def test_a_floor_for_the_feed_is_no_pass_without_torch():
    no_torch = Attempt([], Stop("no torch.", None, is_not_installed=True))
    assert judged(measured(), like(measured()), feed=no_torch).status == "unknown"


@pytest.mark.parametrize(("bytes_per_s", "is_slow"), [(45e9, True), (53e9, False)])
def test_the_8x_h100_copy_floor(bytes_per_s, is_slow):
    """Azure/azurehpc-health-checks, conf/nd96isr_h100_v5.conf: `check_gpu_bw 48 335`."""
    audit = judged(measured(copy=bytes_per_s), load_profile("8x-h100"))
    assert ("copy.below-floor" in troubles(audit)) == is_slow


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"read": 4.9e9}, {"storage.below-floor": "fail"}),
        ({"write": 4.9e9}, {"storage.below-floor": "fail"}),
        ({"tree": server(shares_a_switch=True)}, {"devices.shared-root-port": "fail"}),
        ({"tree": server(slow_gpu=(4, 8))}, {"link.degraded": "fail"}),
        ({"files": 2000}, {"feed.starvation": "fail", "feed.cause": "fail"}),
        ({"decode": 1500}, {"feed.starvation": "warn", "feed.cause": "warn"}),
    ],
)
def test_each_flaw_of_a_training_node_has_its_own_reason(changes, expected):
    assert troubles(judged(with_writes(**changes), TRAINING_NODE)) == expected


@pytest.mark.parametrize(("margin", "status"), [(0.06, "warn"), (0.2, "unknown")])
def test_a_noisy_feed_leaves_a_node_unjudged_only_if_it_could_fail_it(margin, status):
    audit = measured()
    audit.feed = judged_feed(trial("ceiling", 4000), trial("delivered", 3800, margin))
    assert audit.feed.inconclusive == "noise"
    assert troubles(judged(audit)) == {"feed.starvation": status}


def test_a_loader_short_of_cpu_fails_only_below_a_floor():
    audit = judged(measured(decode=1500), expecting(at_least={"fed_fraction": 0.5}))
    assert (audit.feed.bottleneck, troubles(audit)["feed.below-floor"]) == ("cpu", "fail")


def test_writes_must_be_measured_to_meet_their_floor():
    audit = measured()
    audit.settings["storage"]["write"] = True
    assert troubles(judged(audit, TRAINING_NODE)) == {"storage.below-floor": "unknown"}


def test_a_figure_from_a_cache_meets_no_floor():
    cached = Finding(id="storage.cached", status="warn", subject="reads", message="")
    audit = judged(measured(), TRAINING_NODE, storage=Attempt([cached]))
    assert troubles(audit)["storage.below-floor"] == audit.status == "unknown"


def test_the_file_system_and_the_drive_under_scratch_are_checked():
    audit = with_writes()
    sata = replace(audit.volume.layers[0], name="sda", transport="sata")
    audit.volume = replace(audit.volume, filesystem="btrfs", layers=(sata,))
    expected = {"storage.filesystem": "fail", "storage.not-nvme": "fail"}
    assert troubles(judged(audit, TRAINING_NODE)) == expected
    faster = expecting(storage_link="Gen5 x4")
    assert troubles(judged(measured(), faster)) == {"storage.slow-link": "fail"}


def test_a_spare_device_on_a_lesser_link_is_no_fault():
    def of(count):
        wanted = {"gpus": {"kind": "gpu", "count": count, "link": "Gen4 x16"}}
        return troubles(judged(measured(tree=server(slow_gpu=(4, 8))), expecting(devices=wanted)))

    assert "devices.slow-link" not in of(1)
    assert of(2)["devices.slow-link"] == "fail"


def test_another_model_does_not_count():
    audit = judged(measured(tree=server(gpus=8)), load_profile("8x-h100"))
    assert "0 of the 8" in message(audit, "devices.missing")
    assert "GA100" in message(audit, "devices.missing")


def test_a_device_with_no_known_name_is_neither_missing_nor_found():
    tree = server()
    tree.devices[:] = [replace(one, name="NVIDIA Corporation Device 2335") for one in tree.devices]
    profile = expecting(devices={"gpus": {"kind": "gpu", "count": 2, "name": "H200"}})
    assert troubles(judged(measured(tree=tree), profile)) == {"devices.nameless": "unknown"}


def test_a_gpu_that_no_longer_answers_is_missing():
    tree = server()
    last = [one for one in tree.devices if one.class_code == 0x0302][-1]
    tree.devices[tree.devices.index(last)] = replace(last, unreadable="all-ones", current=None)
    audit = judged(measured(tree=tree), like(measured()))
    assert f"none at {last.address}" in message(audit, "devices.missing")


def test_a_node_is_like_its_own_baseline():
    assert troubles(judged(measured(read=6e9), like(measured()))) == {}


@pytest.mark.parametrize(
    ("changes", "finding", "status"),
    [
        ({"tree": server(drives=1)}, "devices.missing", "fail"),
        ({"tree": server(slow_gpu=(4, 8))}, "devices.slow-link", "fail"),
        ({"machine_changes": {"memory_bytes": 96 * 10**9}}, "devices.little-memory", "fail"),
        ({"machine_changes": {"gpu_driver": "580.6"}}, "setup.version", "warn"),
        ({"iops": 3e5}, "storage.below-floor", "fail"),
        ({"copy": 15e9}, "copy.below-floor", "fail"),
        ({"ceiling": 2000}, "feed.below-floor", "fail"),
    ],
)
def test_a_baseline_shows_what_a_node_lacks(changes, finding, status):
    assert finding not in troubles(judged(measured(**changes)))
    assert troubles(judged(measured(**changes), like(measured())))[finding] == status


def test_a_baseline_of_other_settings_gives_no_rates():
    baseline, tables = judged(measured()), measured().settings
    baseline.settings["storage"]["job_s"] = 60
    expect, [caveat] = expectations_from(baseline, DEFAULT.audit, tables)
    assert (expect.at_least.read_bytes_per_s, caveat.id) == (0, "baseline.unlike")


@pytest.mark.parametrize(
    ("profile", "is_not_installed", "status"),
    [(DEFAULT, True, "pass"), (DEFAULT, False, "unknown"), (TRAINING_NODE, True, "unknown")],
)
def test_only_an_optional_check_that_is_not_installed_may_be_left_out(
    profile, is_not_installed, status
):
    audit = judged(measured(), profile, feed=Attempt([], Stop("no torch.", None, is_not_installed)))
    assert audit.status == status
    assert {check.name: check.status for check in audit.checks}["feed"] != "pass"
