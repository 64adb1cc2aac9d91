"""NVLinks and their fabric.

NVIDIA's Health Validation (`nvlink_active`) allows no inactive link on an A100, H100, GB200 or
GB300. Its Fabric Manager guide ("Full Passthrough Virtualization Model") gives a VM with one GPU
no switch and 0 of 18 links, one with two or four GPUs a part of them, and one with eight all.
"""

import pytest
from msgspec.structs import replace

from tests.support.nodes import judged, measured, server, troubles

BOARDS = ["B200", "GB200", "H200", "H100 80GB HBM3", "A100-SXM4-80GB"]
DOWN = {"gpu.nvlink-down": "fail"}


def found(name, gpus, active, *, only_last=False, **changes):
    audit = measured(tree=server(gpus=gpus))
    sound = {"name": f"NVIDIA {name}", "nvlinks": 18, "active_nvlinks": 18}
    cards = [replace(card, **sound) for card in audit.gpu_driver.cards]
    for index in [-1] if only_last else range(gpus):
        cards[index] = replace(cards[index], active_nvlinks=active, **changes)
    audit.gpu_driver = replace(audit.gpu_driver, cards=tuple(cards))
    return troubles(judged(audit))


@pytest.mark.parametrize("name", BOARDS)
def test_on_a_board_all_links_down_fails_though_no_switch_is_seen(name):
    assert found(name, 8, 0, only_last=True) == found(name, 8, 0) == found(name, 2, 0) == DOWN
    assert found(name, 8, 18) == {}


@pytest.mark.parametrize("name", BOARDS)
def test_a_gpu_alone_in_a_vm_needs_no_links(name):
    assert found(name, 1, 0) == found(name, 1, None, nvlinks=None) == {}


@pytest.mark.parametrize("name", ["H100 PCIe", "H100 NVL", "H200 NVL", "A100 80GB PCIe", "A40"])
def test_a_pcie_card_needs_no_bridge(name):
    assert found(name, 8, 0) == found(name, 8, 12) == found(name, 8, None, nvlinks=None) == {}
    assert found(name, 3, 0, only_last=True) == {"gpu.nvlink-down": "warn"}


def test_vgpus_need_no_links():
    assert found("H100-80C", 2, 0) == found("H100-80C", 2, None, nvlinks=None) == {}


def test_a_failed_switch_takes_the_same_links_from_every_gpu():
    assert found("H200", 8, 14) == found("GB200", 4, 17, has_joined_its_fabric=True) == DOWN
    assert found("A100-SXM4-80GB", 4, 6) == found("H800", 8, 8) == {}


def test_a_board_that_shows_no_links_at_all_is_no_pass():
    assert found("H200", 8, None, nvlinks=None) == {"gpu.nvlink-unreadable": "unknown"}


@pytest.mark.parametrize(
    ("gpus", "active", "fault", "status"),
    [
        (8, 18, "degraded-bandwidth", "fail"),
        (8, 18, "route-unhealthy", "fail"),
        (8, 18, "route-recovery", "warn"),
        (1, 0, "incorrect-configuration", "warn"),
    ],
)
def test_a_gpu_that_has_joined_its_fabric_may_still_be_unwell(gpus, active, fault, status):
    changes = {"has_joined_its_fabric": True, "fabric_faults": (fault,)}
    assert found("B200", gpus, active, **changes) == {"gpu.fabric-health": status}
