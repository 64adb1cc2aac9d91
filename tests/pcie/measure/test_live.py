"""The live sources, over a synthetic sysfs: this machine may have no PCIe links."""

import os

import pytest
import pyudev

from benchmarks.rigs.pci import Part, link_of, lspci_text, port, write_sysfs
from iopath_bench import check_links
from iopath_bench.pcie.measure import live
from iopath_bench.pcie.measure.sysfs import Sysfs
from iopath_bench.system import gpu as gpus
from iopath_bench.system.gpu.interface import CardLink
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.pci import Link


class Card(gpus.Card):
    def __init__(self, address, *link):
        super().__init__(gpus.all_vendors()[0], address)
        self.link = lambda: CardLink(*link)
        self.describe = lambda: Gpu(address=address, name="NVIDIA X", memory_bytes=None)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(*roots, uid=0, cards=None):
        sys = write_sysfs(roots, tmp_path / "sys")
        (tmp_path / "text").write_text(lspci_text(roots))
        (tmp_path / "lspci").write_text(f"#!/bin/sh\ncat {tmp_path}/text\n")
        (tmp_path / "lspci").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setattr(live, "Sysfs", lambda: Sysfs(sys))
        monkeypatch.setattr(os, "geteuid", lambda: uid)
        monkeypatch.setattr(gpus, "cards", lambda: cards)
        return check_links()

    return set_up


@pytest.mark.parametrize(("uid", "verdict"), [(0, "degraded"), (1000, "idle")])
def test_as_root_lspci_adds_the_target_speed(machine, uid, verdict):
    gpu = Part("gpu", (4, 16), (1, 16))
    record = machine(port((4, 16), gpu, target=1), uid=uid)
    assert link_of(record, gpu).verdict == verdict
    assert ("lspci" in record.pci.sources) == (uid == 0)


def test_nvml_adds_the_speed_that_a_card_hides(machine):
    gpu = Part("gpu", (3, 16))
    card = Card("0000:01:00.0", Link(8, 16), Link(8, 16), 16)
    link = link_of(machine(port((3, 16), gpu), uid=1000, cards=[card]), gpu)
    assert (link.verdict, link.name) == ("slot-limited", "NVIDIA X")


def test_a_gpu_that_only_nvml_sees_is_judged(machine):
    [link] = machine(cards=[Card("0000:3b:00.0", Link(2.5, 16), Link(32, 16), 32)]).links
    assert (link.kind, link.verdict) == ("gpu", "idle")


def test_it_goes_on_without_libudev(machine, monkeypatch):
    def missing():
        raise ImportError("No library named udev")

    monkeypatch.setattr(pyudev, "Context", missing)
    record = machine(port((4, 4), Part("nvme", (4, 4))))
    assert (record.status, record.pci.sources) == ("pass", ("sysfs", "lspci"))


def test_nvmls_maximum_width_is_not_taken_for_the_slots(machine):
    """nvml.h says that it is cut to the slot's, yet real RTX 5060 Ti cards, x8, report 8 of 16."""
    card = Card("0000:01:00.0", Link(16, 8), Link(16, 16), 16)
    assert machine(cards=[card]).links[0].verdict == "unknown"
    gpu = Part("gpu", (4, 8))
    assert link_of(machine(port((4, 16), gpu), uid=1000, cards=[card]), gpu).verdict == "ok"
