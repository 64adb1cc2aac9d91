"""The GPUs' health and the host's set-up."""

import pytest
from msgspec.structs import replace

from iopath_bench.system.record.gpu import GpuDriver, Xid
from iopath_bench.system.record.host import NumaNode
from iopath_bench.system.record.volume import HugePages
from tests.support.nodes import expecting, host, judged, measured, troubles


def with_driver(**changes):
    audit = measured()
    audit.gpu_driver = replace(audit.gpu_driver, **changes)
    return audit


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"is_lost": True}, {"gpu.lost": "fail"}),
        ({"uncorrected_errors": 1}, {"gpu.ecc-errors": "fail"}),
        ({"lifetime_uncorrected_errors": 1}, {"gpu.ecc-history": "warn"}),
        ({"corrected_errors": 3}, {}),
        ({"corrected_errors": 5000}, {"gpu.ecc-corrected": "warn"}),
        ({"awaits_memory_repair": True}, {"gpu.memory-repair": "fail"}),
        ({"failed_memory_repair": True}, {"gpu.memory-failed": "fail"}),
        ({"has_ecc_on": False}, {"gpu.ecc-off": "warn"}),
        ({"has_ecc_on": None}, {"gpu.unreadable": "unknown"}),
        ({"name": "GeForce", "has_ecc_on": None, "nvlinks": None, "active_nvlinks": None}, {}),
        ({"asks_for_a_reset": True}, {"gpu.needs-reset": "fail"}),
        ({"has_joined_its_fabric": False}, {"gpu.fabric": "fail"}),
        ({"active_nvlinks": 10}, {"gpu.nvlink-down": "fail"}),
        ({"active_nvlinks": 0}, {"gpu.nvlink-down": "warn"}),
        ({"active_nvlinks": 0, "has_mig_on": True}, {}),
        ({"throttles": ("power-cap",), "power_state": 8}, {}),
        ({"throttles": ("hardware-slowdown", "power-brake")}, {"gpu.throttled": "fail"}),
        ({"temperature_c": 86}, {"gpu.hot": "warn"}),
        ({"power_limit_w": 250}, {"gpu.power-limit": "warn"}),
        ({"process_count": 1}, {"gpu.in-use": "warn"}),
    ],
)
def test_a_cards_state_is_judged(changes, expected):
    first, last = measured().gpu_driver.cards
    audit = judged(with_driver(cards=(first, replace(last, **changes))))
    assert troubles(audit) == expected
    assert {one.subject for one in audit.findings if one.id in expected} <= {f"GPU {last.address}"}


def test_a_card_on_a_board_needs_no_bridge_for_its_nvlinks():
    first, last = (replace(card, name="A100-SXM4-80GB") for card in measured().gpu_driver.cards)
    audit = with_driver(cards=(first, replace(last, active_nvlinks=0)))
    assert troubles(judged(audit)) == {"gpu.nvlink-down": "fail"}


def test_cards_with_no_bridge_are_sound_unless_nvlinks_are_expected():
    cards = tuple(replace(card, active_nvlinks=0) for card in measured().gpu_driver.cards)
    assert troubles(judged(with_driver(cards=cards))) == {}
    profile = expecting(at_least={"active_nvlinks": 12})
    assert troubles(judged(with_driver(cards=cards), profile)) == {"gpu.few-nvlinks": "fail"}


@pytest.mark.parametrize(
    ("count", "changes", "expected"),
    [
        (1, {"throttles": ("hardware-slowdown",)}, {}),
        (20, {"throttles": ("hardware-thermal",)}, {"gpu.throttled": "fail"}),
        (20, {"throttles": ("software-thermal",)}, {"gpu.throttled": "warn"}),
        (20, {"power_state": 8}, {}),
        (50, {"power_state": 8}, {"gpu.power-state": "fail"}),
    ],
)
def test_what_shows_only_under_load_counts_if_it_lasts(count, changes, expected):
    audit = measured()
    audit.timeline.gpu[:count] = [replace(one, **changes) for one in audit.timeline.gpu[:count]]
    assert troubles(judged(audit)) == expected


@pytest.mark.parametrize(
    ("code", "age_s", "status"),
    [(79, 60, "fail"), (79, 10**6, "warn"), (31, 60, "pass"), (999, 60, "warn")],
)
def test_an_xid_weighs_by_its_kind_and_age(code, age_s, status):
    xid = Xid(address="0000:01:00.0", code=code, count=1, latest_age_s=age_s)
    assert judged(with_driver(xids=(xid,))).status == status


def test_a_gpu_that_the_driver_does_not_show_is_no_pass():
    assert troubles(judged(with_driver(cards=measured().gpu_driver.cards[:1]))) == {
        "gpu.unlisted": "unknown"
    }
    audit = measured()
    audit.gpu_driver = GpuDriver(error="Driver Not Loaded")
    [check] = [check for check in judged(audit).checks if check.name == "gpu-health"]
    assert (audit.status, check.outcome) == ("unknown", "not-run")
    assert "Driver Not Loaded" in check.summary


def numa(*sizes):
    return tuple(NumaNode(number=n, cpu_count=c, memory_bytes=b) for n, (c, b) in enumerate(sizes))


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"governors": ("powersave",), "frequency_driver": "acpi-cpufreq"}, "setup.governor"),
        ({"governors": ("powersave",), "frequency_driver": "intel_pstate"}, None),
        ({"numa_nodes": numa((8, 10**11), (8, 7 * 10**10))}, "setup.numa"),
        ({"numa_nodes": numa((8, 10**11), (0, 10**10))}, None),
        ({"shared_memory_bytes": 2**26}, "setup.shared-memory"),
        ({"huge_pages": HugePages(transparent=None, reserved_bytes=10**11)}, "setup.huge-pages"),
        ({"is_clock_synced": False}, "setup.clock"),
        ({"is_clock_synced": None, "governors": None, "numa_nodes": None}, None),
        ({"versions": {"CUDA runtime": "14.0.1"}}, "setup.cuda"),
        ({"versions": {"CUDA runtime": "13.2.1"}}, None),
    ],
)
def test_the_hosts_set_up_only_warns(changes, finding):
    audit = measured()
    audit.host = host(**changes)
    assert troubles(judged(audit)) == ({finding: "warn"} if finding else {})


@pytest.mark.parametrize(("wanted", "status"), [("580", "pass"), ("58", "warn"), ("535", "warn")])
def test_a_version_matches_by_whole_parts(wanted, status):
    assert judged(measured(), expecting(versions={"gpu driver": wanted})).status == status
