"""The real audit, with stand-ins for a GPU node's sysfs, NVML, libcuda and kernel log."""

import json
import time
from types import SimpleNamespace

import pytest

from tests.support import absent_node
from tests.support.marks import slow

NO_DISK = ("--skip", "storage", "--skip", "feed")


def test_a_sound_node_is_checked_under_load_and_is_a_baseline_for_others(audit, iopath):
    absent_node.plant(iopath, drives=2)
    good = audit(*NO_DISK, "--out", "good.json")
    assert [good.checks[name]["status"] for name in ("links", "copy", "gpu-health")] == ["pass"] * 3
    assert {link["verdict"] for link in good.record["links"]} == {"ok"}
    [card] = good.record["gpu_driver"]["cards"]
    assert (card["active_nvlinks"], card["throttles"], card["has_mig_on"]) == (12, [], None)

    absent_node.plant(iopath, drives=1)
    outcome = audit(*NO_DISK, "--skip", "copy", "--baseline", "good.json")
    assert (outcome.code, outcome.failures) == (1, {"devices.missing"})
    assert "none at 0000:03:00.0" in outcome.finding("devices.missing")["message"]


def test_planted_faults_each_fail_it(audit, iopath):
    now = round(time.monotonic() * 1e6)
    log = (
        f"4,1,{now},-;NVRM: Xid (PCI:0000:01:00): 79, pid=7, name=secret, GPU has fallen off\n"
        f"12,2,{now},-;NVRM: Xid (PCI:0000:01:00): 48, written by a program\n"
    )
    card = {
        "TotalEccErrors": {(1, 0): 2},
        "RemappedRows": (0, 1, 0, 1),
        "CurrentClocksEventReasons": 0x48,
    }
    address = absent_node.plant(
        iopath, card=card, log=log, busy_speed="5.0 GT/s PCIe", bytes_per_s=6e9
    )
    outcome = audit(*NO_DISK, "--skip", "host")
    failures = {"link.degraded", "gpu.ecc-errors", "gpu.memory-failed", "gpu.throttled", "gpu.xid"}
    assert (outcome.code, outcome.failures) == (1, failures)
    assert {outcome.finding(one)["subject"] for one in failures} == {f"GPU {address}"}
    assert "Xid 79" in outcome.finding("gpu.xid")["message"]  # and not the line of a program
    assert "secret" not in outcome.stdout


@pytest.mark.parametrize(
    ("card", "code", "finding"),
    [
        ({"EccMode": "NVML_ERROR_UNKNOWN"}, 3, "gpu.unreadable"),
        slow({"EccMode": "NVML_ERROR_RESET_REQUIRED"}, 1, "gpu.lost"),
        slow({"HandleByIndex": "NVML_ERROR_GPU_IS_LOST"}, 1, "gpu.lost"),
    ],
)
def test_a_query_that_breaks_is_not_one_that_is_unsupported(audit, iopath, card, code, finding):
    absent_node.plant(iopath, card=card)
    outcome = audit(*NO_DISK, "--skip", "copy", "--skip", "host")
    assert (outcome.code, outcome.finding(finding)["check"]) == (code, "gpu-health")


@pytest.mark.slow
def test_a_gpu_that_cuda_cannot_use_is_no_pass(audit, iopath):
    absent_node.plant(iopath, gpu_link=(4, 16), failing="cuInit")
    outcome = audit(*NO_DISK)
    assert (outcome.code, outcome.checks["copy"]["outcome"]) == (3, "not-run")
    assert "cuInit" in outcome.checks["copy"]["summary"]


@pytest.mark.slow
def test_a_hung_driver_costs_only_the_checks_that_need_it(audit, iopath):
    log = f"4,1,{round(time.monotonic() * 1e6)},-;NVRM: Xid (PCI:0000:01:00): 119, Timeout\n"
    absent_node.plant(iopath, hangs="nvmlInit", log=log)
    outcome = audit(timeouts="timeouts_s.gpus = 6")
    outcomes = {name: check["outcome"] for name, check in outcome.checks.items()}
    assert (outcome.code, outcome.failures) == (1, {"gpu.xid"})
    assert [outcomes[name] for name in ("gpu-health", "copy", "feed")] == ["not-run"] * 3
    assert [outcomes[name] for name in ("links", "storage", "host")] == ["ran"] * 3


FREE = {"MemoryInfo": {(0x02000028,): SimpleNamespace(used=0)}, "ComputeMode": 0}


@pytest.mark.parametrize(
    ("card", "arguments", "is_loaded"),
    [
        (FREE, (), True),
        slow(FREE, ("--skip=copy",), False),
        (FREE | {"MemoryInfo": {(0x02000028,): SimpleNamespace(used=2e9)}}, (), False),
    ],
)
def test_quick_loads_a_slow_link_only_if_no_job_could_be_disturbed(
    iopath, tmp_path, card, arguments, is_loaded
):
    absent_node.plant(iopath, card=card, busy_speed="2.5 GT/s PCIe", bytes_per_s=3e9)
    (tmp_path / "patient.toml").write_text(
        'extends = "quick"\n[audit]\ntime_limit_s = 200\ntimeouts_s = { gpus = 60, links = 60 }'
    )
    flags = ("--profile=patient.toml", "--skip=storage,host", "--out=node.json", "--brief")
    outcome = iopath("audit", *flags, *arguments)
    assert (outcome.code, "speed unchecked" in outcome.stdout) == (int(is_loaded), not is_loaded)
    assert json.loads((tmp_path / "node.json").read_text())["pci"]["copies"] == []
