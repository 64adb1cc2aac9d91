"""Which devices are GPUs, and the verdict on a node that has none or cannot show them."""

import pytest
from msgspec.structs import replace

from benchmarks.rigs.pci import Part, port, tree_of
from iopath_bench.audit.judge.baseline import expectations_from
from iopath_bench.audit.judge.checks import Attempt
from iopath_bench.audit.judge.gpu_health import NO_GPU
from iopath_bench.audit.judge.outcomes import Stop
from iopath_bench.core.profiles import load_profile
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.gpu import GpuDriver
from tests.support.nodes import DEFAULT, judged, measured, server, troubles, verdict

QUICK = load_profile("quick")
GPU_CHECKS_OFF = {
    "checks": dict.fromkeys(("devices", "links", "copy", "gpu-health", "feed"), "off")
}
# Class, vendor and device, as `lspci -nn` prints them on real machines, and as pci.ids has them.
NO_GPUS = {
    "Intel UHD Graphics P630": (0x0380, 0x8086, 0x3E96),
    "AMD Raphael": (0x0380, 0x1002, 0x164E),
    "Intel Meteor Lake NPU": (0x1200, 0x8086, 0x7D1D),
    "Microsoft Basic Render Driver": (0x0302, 0x1414, 0x008E),
}
OTHER_VENDORS_GPUS = {
    "AMD Instinct MI250X": (0x0380, 0x1002, 0x740C),
    "AMD Radeon RX 6800": (0x0300, 0x1002, 0x73BF),
    "Intel Data Center GPU Max 1550": (0x0380, 0x8086, 0x0BD5),
}


def node(gpus, *extras):
    tree = server(gpus=gpus)
    for number, (class_code, vendor, device) in enumerate(extras):
        ids = {"class_code": class_code, "vendor_id": vendor, "device_id": device}
        tree.devices.append(PciDevice(address=f"0000:f{number}:00.0", name="Extra", **ids))
    audit = measured(tree=replace(tree, devices=tree.devices[: len(tree.devices) - len(extras)]))
    audit.pci = replace(audit.pci, devices=tree.devices)
    audit.links = judge_links(Topology(tree.devices), audit.pci.copies)
    return audit


def cpu_node(profile=DEFAULT, *extras, **attempts):
    audit = node(0, *extras)
    audit.gpu_driver = GpuDriver(error="NVML Shared Library Not Found", xids=())
    left_out = {"copy": Attempt([], NO_GPU), "feed": Attempt([], NO_GPU)}
    return judged(audit, profile, **left_out | attempts)


def test_a_node_with_no_gpu_cannot_be_judged():
    audit = cpu_node()
    assert (audit.status, verdict(audit)) == (
        "unknown",
        "node1 could not be judged: it has no GPU.",
    )


@pytest.mark.parametrize("name", ["quick", "cpu-node"])
def test_a_profile_may_allow_it_and_the_verdict_still_says_so(name):
    audit = cpu_node(load_profile(name))
    assert audit.status == "pass"
    assert "has no GPU, and is fit to deploy as a CPU node" in verdict(audit)


def test_a_cpu_node_that_fails_is_not_blamed_for_having_no_gpu():
    audit = cpu_node(load_profile(QUICK, audit={"expect": {"at_least": {"cpus": 10**5}}}))
    assert "is not fit to deploy as a node with no GPU: it fails devices" in verdict(audit)


def test_neither_an_emulated_gpu_nor_skipping_checks_makes_it_fit():
    emulated = cpu_node(load_profile(saturate={"emulate": "h100"}), feed=Attempt([]))
    assert troubles(emulated)["node.no-gpu"] == "unknown"
    assert troubles(cpu_node(load_profile(audit=GPU_CHECKS_OFF))) == {"node.no-gpu": "unknown"}


def test_a_node_that_should_have_gpus_is_never_fit():
    eight = {"devices": {"gpus": {"kind": "gpu", "count": 8}}}
    audit = cpu_node(load_profile(QUICK, audit={"expect": eight} | GPU_CHECKS_OFF))
    assert troubles(audit) == {"node.no-gpu": "fail"}
    assert verdict(audit).startswith("node1 is not fit to deploy: it has no GPU (")
    for names in (["8x-h100", "quick"], ["quick", "8x-h100"], ["training-node", "cpu-node"]):
        assert troubles(cpu_node(load_profile(names)))["node.no-gpu"] == "fail"
    assert cpu_node(QUICK, (0x0680, 0x10DE, 0x22A3)).status == "fail"  # an NVSwitch
    floor = {"expect": {"at_least": {"active_nvlinks": 18}}}
    assert cpu_node(load_profile(QUICK, audit=floor)).status == "unknown"


def test_a_baseline_says_whether_gpus_are_expected():
    def status(baseline, profile):
        expect, _ = expectations_from(baseline, profile.audit, baseline.settings)
        expect = replace(expect, at_least=profile.audit.expect.at_least)
        return cpu_node(replace(profile, audit=replace(profile.audit, expect=expect))).status

    assert status(judged(measured()), QUICK) == "fail"
    assert status(cpu_node(QUICK), DEFAULT) == "pass"
    assert status(cpu_node(), DEFAULT) == "unknown"  # that baseline may have lost its own


def test_the_suite_says_so_too():
    audit = cpu_node()
    audit.command = "suite"
    assert verdict(audit).startswith("node1 has no GPU, and could not be audited in full;")


@pytest.mark.parametrize("profile", [QUICK, load_profile(QUICK, audit=GPU_CHECKS_OFF)])
@pytest.mark.parametrize("has_fallen_off", [False, True])
def test_gpus_that_only_the_bus_shows_are_never_fit(profile, has_fallen_off):
    roots = [port((4, 16), Part("gpu", (4, 16), dead=has_fallen_off))]
    roots.append(port((4, 4), Part("nvme", (4, 4))))
    audit = measured(tree=tree_of(roots))
    audit.gpu_driver = GpuDriver(error="Driver Not Loaded", xids=())
    assert judged(audit, profile).status == "unknown"
    assert "no GPU" not in verdict(audit)


def test_a_driver_that_hangs_is_not_taken_for_no_gpu():
    profile = load_profile(QUICK, audit=GPU_CHECKS_OFF)
    audit = cpu_node(profile, gpus=Attempt([], Stop("it had not ended.")))
    assert troubles(audit) == {"node.gpus-unknown": "unknown"}


@pytest.mark.parametrize("name", NO_GPUS)
def test_what_only_has_a_gpus_class_is_no_gpu(name):
    beside_real_ones = judged(node(2, NO_GPUS[name]))
    assert (beside_real_ones.status, "found 2 GPUs" in beside_real_ones.checks[0].summary) == (
        "pass",
        True,
    )
    assert troubles(cpu_node(DEFAULT, NO_GPUS[name])) == {"node.no-gpu": "unknown"}
    assert cpu_node(QUICK, NO_GPUS[name]).status == "pass"


@pytest.mark.parametrize("name", OTHER_VENDORS_GPUS)
def test_another_vendors_gpu_is_a_gpu_that_cannot_be_asked(name):
    assert troubles(cpu_node(QUICK, OTHER_VENDORS_GPUS[name])) == {"check.not-run": "unknown"}


def test_a_display_card_or_an_fpga_beside_nvidias_gpus_is_left_alone():
    audit = node(2, OTHER_VENDORS_GPUS["AMD Radeon RX 6800"], (0x1200, 0x10EE, 0x5004))
    assert judged(audit).status == "pass"


def test_the_verdict_names_what_it_does_not_cover():
    assert verdict(judged(measured())) == "node1 is fit to deploy."
    audit = measured(tree=server(slow_gpu=(1, 16)))
    audit.gpu_driver = replace(audit.gpu_driver, xids=None)
    no_torch = Attempt([], Stop("it needs torch.", None, is_not_installed=True))
    assert verdict(judged(audit, feed=no_torch)) == (
        "node1 is fit to deploy "
        "(Xid errors unread; link speed unchecked; feed not run, as it needs torch)."
    )


def test_an_idle_gpu_in_a_slower_slot_has_its_speed_unchecked_too():
    roots = [port((3, 16), Part("gpu", (4, 16), (1, 16))), port((4, 4), Part("nvme", (4, 4)))]
    audit = judged(measured(tree=tree_of(roots)), QUICK)
    assert "link speed unchecked" in verdict(audit)
