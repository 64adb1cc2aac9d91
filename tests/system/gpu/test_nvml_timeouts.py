"""A driver that hangs costs a command its GPU figures and one timeout, and no more."""

import threading
from types import SimpleNamespace

import pynvml
import pytest

from benchmarks.rigs.faults import slow_mount
from benchmarks.rigs.running import wait_until
from iopath_bench import InputError
from iopath_bench.system.gpu import calls, interface
from iopath_bench.system.gpu.vendors.nvidia import VENDOR
from iopath_bench.system.gpu.vendors.nvidia.card import NvmlCard
from tests.support import absent_node


@pytest.fixture
def driver(monkeypatch):
    """Its power query blocks while `answers` is clear."""
    driver = SimpleNamespace(answers=threading.Event(), asked=0)

    def power(_handle):
        driver.asked += 1
        driver.answers.wait()
        return 250_000

    monkeypatch.setattr(calls, "_THREAD", calls._DriverThread())
    monkeypatch.setattr(pynvml, "nvmlDeviceGetPowerUsage", power)
    driver.card = NvmlCard(VENDOR, object())
    yield driver
    driver.answers.set()


def test_a_hung_call_is_waited_for_once_and_sampling_resumes_after_it(driver, monkeypatch):
    sample = driver.card.sampler()
    monkeypatch.setattr(interface, "_SAMPLE_WAIT_S", 0.05)
    monkeypatch.setenv("IOPATH_NVML_TIMEOUT_S", "0.05")
    assert {sample(time_s).power_w for time_s in range(20)} == {None}
    assert (driver.card.device.ask("PowerUsage"), calls.has_timed_out()) == (None, True)
    assert pynvml.NVML_ERROR_TIMEOUT in driver.card.device.errors
    driver.answers.set()
    assert wait_until(lambda: driver.asked)
    assert wait_until(calls._THREAD.overdue[0].done)
    assert driver.asked == 1  # no call piled up behind it
    monkeypatch.setattr(interface, "_SAMPLE_WAIT_S", 60)
    assert sample(20).power_w == 250


def test_a_whole_sample_is_one_hand_over(driver, monkeypatch):
    driver.answers.set()
    sample, jobs, put = driver.card.sampler(), [], calls._THREAD._queue.put
    spy = SimpleNamespace(
        put=lambda job: (jobs.append(job), put(job)), get=calls._THREAD._queue.get
    )
    monkeypatch.setattr(calls._THREAD, "_queue", spy)
    assert (sample(1).power_w, len(jobs)) == (250, 1)


@pytest.mark.parametrize(
    ("hangs", "command"),
    [
        ("nvmlInit", ("check-links",)),
        ("nvmlDeviceGetHandleByIndex", ("check-links",)),
        ("nvmlDeviceGetUtilizationRates", ("watch", "--duration", "0.2")),
    ],
)
def test_a_command_ends_and_says_that_the_driver_timed_out(iopath, hangs, command):
    absent_node.plant(iopath, hangs=hangs)
    iopath.environment["IOPATH_NVML_TIMEOUT_S"] = "1"
    outcome = iopath(*command, "--json")
    assert outcome.record["complete"]
    assert outcome.finding("run.nvml-timeout")["status"] == "unknown"
    assert outcome.record["machine"]["gpus"] != []


@pytest.mark.root
def test_a_driver_that_blocks_in_the_kernel_does_not_keep_iopath_alive(iopath, tmp_path):
    """No signal ends a wait for a request that FUSE has taken, as none ends one for a lost GPU."""
    with slow_mount(tmp_path, hang=True) as mount:
        iopath.plant(
            "import os, pynvml\n"
            "from iopath_bench.system.gpu.vendors.nvidia import driver\n"
            "driver.DRIVER_FILES = ['/']\n"
            f"pynvml.nvmlInit = lambda: os.stat({str(mount.path / 'gpu')!r})"
        )
        iopath.environment["IOPATH_NVML_TIMEOUT_S"] = "2"
        process = iopath.start("check-links", "--json")
        stdout, _ = process.communicate(timeout=60)
    assert b"run.nvml-timeout" in stdout


def test_a_sound_driver_is_asked_after_the_canary(iopath):
    absent_node.plant(iopath)
    planted = iopath.folder / "planted/sitecustomize.py"
    iopath.plant(
        f"{planted.read_text()}\nfrom iopath_bench.system.gpu.vendors.nvidia import driver\n"
        "driver.DRIVER_FILES = ['/']"
    )
    [gpu] = iopath("check-links", "--json").record["machine"]["gpus"]
    assert gpu["name"] == "NVIDIA A100"


@pytest.mark.parametrize("seconds", ["soon", "0", "nan"])
def test_a_bad_timeout_is_refused(monkeypatch, seconds):
    monkeypatch.setenv("IOPATH_NVML_TIMEOUT_S", seconds)
    with pytest.raises(InputError, match="IOPATH_NVML_TIMEOUT_S needs a number"):
        VENDOR.open_driver()
