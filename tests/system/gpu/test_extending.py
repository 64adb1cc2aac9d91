"""A GPU vendor takes one new module, in a copy of the package."""

import shutil
import subprocess
import sys

import pytest

from benchmarks.rigs.running import PROJECT

ADDRESS = "0000:3b:00.0"
VENDOR = f"""
from iopath_bench.system.gpu.calls import call
from iopath_bench.system.gpu.interface import Card, CardLink, Driver, Vendor
from iopath_bench.system.record.gpu import GpuHealth
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.pci import Link
from iopath_bench.system.record.timeline import GpuSample

class ToyCard(Card):
    def describe(self):
        return Gpu(address=self.address, name=call(lambda: "Toy T1"), memory_bytes=None)

    def link(self):
        return CardLink(current=Link(16, 16), advertised=Link(16, 16))

    def reader(self, waits_for_traffic):
        return lambda time_s: GpuSample(
            time_s=time_s, address=self.address, utilization_fraction=0.5,
            sm_activity_fraction=None, power_w=42, sm_clock_hz=None,
        )

    def health(self):
        return GpuHealth(address=self.address, uncorrected_errors=3)

class Toy(Vendor):
    name, pci_id, library, tool = "Toy", 0x7777, "toyml", "toy-smi"
    device_file, visible_devices_variable = "/dev/toy", "TOY_VISIBLE_DEVICES"

    def open_driver(self):
        return Driver([ToyCard(self, "{ADDRESS}")], version="1.0")

VENDOR = Toy()
"""


@pytest.fixture(autouse=True)
def with_the_toy(tmp_path):
    """Python looks in the working folder first."""
    for part in ("iopath_bench", "profiles"):
        shutil.copytree(PROJECT / part, tmp_path / part)
    (tmp_path / "iopath_bench/system/gpu/vendors/toy.py").write_text(VENDOR)


def of_the_toy(rows):
    return [row for row in rows if row["address"] == ADDRESS]


def test_its_card_is_in_the_machine_and_has_its_link_judged(iopath):
    record = iopath("check-links", "--json").record
    assert [card["name"] for card in of_the_toy(record["machine"]["gpus"])] == ["Toy T1"]
    assert [(link["kind"], link["verdict"]) for link in of_the_toy(record["links"])] == [
        ("gpu", "ok")
    ]


@pytest.mark.parametrize("kind", ["VGA compatible controller", "Processing accelerators"])
def test_its_card_counts_as_a_gpu_on_the_bus(tmp_path, kind):
    (tmp_path / "lspci.txt").write_text(f"{ADDRESS} {kind}: Toy T1 [7777:0001]\n")
    program = (
        "from iopath_bench import check_links\n"
        "from iopath_bench.pcie.devices import is_training_gpu\n"
        "[device] = check_links('lspci.txt').pci.devices\n"
        "assert is_training_gpu(device)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_watch_samples_it(iopath):
    record = iopath("watch", "--duration", "0.2", "--json").record
    assert {sample["power_w"] for sample in of_the_toy(record["timeline"]["gpu"])} == {42}


def test_the_audit_judges_its_health(iopath):
    outcome = iopath("audit", "--skip", "devices,links,copy,host,storage,feed", "--json")
    [finding] = [one for one in outcome.record["findings"] if one["status"] == "fail"]
    assert (finding["check"], finding["subject"]) == ("gpu-health", f"GPU {ADDRESS}")
    assert "3 uncorrected memory errors" in finding["message"]
