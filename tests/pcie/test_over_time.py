"""What only a run can show: the link under load, and error counters that grow."""

import signal
import time

import pytest

from benchmarks.rigs.running import PROJECT, finish, wait_for_progress
from iopath_bench import Listener, check_links
from tests.support.pci import Part, findings, port, write_sysfs
from tests.support.trees import write_tree


@pytest.fixture
def under_load(iopath, tmp_path):
    def run(busy_speed="16.0 GT/s PCIe", bytes_per_s=25e9, failing=None):
        gpu = Part("gpu", (4, 16), (1, 16))
        sys = write_sysfs([port((4, 16), gpu)], tmp_path / "sys")
        folder = (sys / "bus/pci/devices" / gpu.address).resolve()
        arguments = (str(sys), str(folder), busy_speed, bytes_per_s, failing)
        iopath.environment["IOPATH_NO_NVML"] = "1"
        iopath.plant(
            f"import sys; sys.path.insert(0, {str(PROJECT)!r})\n"
            f"from tests.support.absent_gpu import install; install(*{arguments!r})"
        )
        return iopath("check-links", "--under-load", "--json")

    return run


def test_an_idle_link_that_rises_under_load_is_ok(under_load):
    outcome = under_load()
    [link] = outcome.record["links"]
    assert (outcome.code, link["verdict"], link["current"]["gts"]) == (0, "ok", 16)
    assert link["measured_fraction"] == pytest.approx(25 / 31.5, rel=0.1)


def test_a_link_that_stays_slow_under_load_is_degraded(under_load):
    outcome = under_load(busy_speed="5.0 GT/s PCIe", bytes_per_s=6e9)
    assert outcome.code == 1
    assert "under load, runs at Gen2 x16" in outcome.finding("link.degraded")["message"]


def test_a_copy_far_below_a_sound_link_warns(under_load):
    outcome = under_load(bytes_per_s=6e9)
    assert (outcome.record["status"], outcome.finding("link.slow-copy")["status"]) == (
        "warn",
        "warn",
    )


@pytest.mark.parametrize("failing", ["cuInit", "cuMemAlloc_v2"])
def test_an_idle_gpu_that_could_not_be_loaded_is_no_pass(under_load, failing):
    outcome = under_load(failing=failing)
    assert (outcome.code, outcome.record["links"][0]["verdict"]) == (3, "idle")
    assert failing in outcome.finding("link.not-loaded")["message"]


@pytest.mark.gpu
def test_a_real_gpu_is_loaded_and_measured(iopath):
    record = iopath("check-links", "--under-load", "--json").record
    gpus = [link for link in record["links"] if link["measured_bytes_per_s"]]
    assert gpus
    assert all(link["verdict"] != "idle" and 0.2 < link["measured_fraction"] < 1 for link in gpus)


def counters(bad_packets=0, advisory=0, malformed=0):
    return {
        "aer_dev_correctable": f"BadTLP {bad_packets}\nNonFatalErr {advisory}\nTOTAL_ERR_COR 1",
        "aer_dev_fatal": f"Malformed TLP {malformed}\nTOTAL_ERR_FATAL {malformed}",
    }


@pytest.fixture
def drive_in_port(tmp_path):
    sys = write_sysfs([port((4, 4), Part("nvme", (4, 4)))], tmp_path / "sys")
    return sys, sys / "devices/pci0000:00/0000:00:00.0"


@pytest.mark.parametrize("end", [".", "0000:01:00.0"], ids=["port", "drive"])
@pytest.mark.parametrize(
    ("later", "status"),
    [
        (counters(bad_packets=900), "pass"),
        (counters(bad_packets=900, advisory=500), "pass"),
        (counters(bad_packets=1400), "warn"),
        (counters(bad_packets=900, malformed=1), "fail"),
    ],
    ids=["old", "advisory", "growing", "fatal"],
)
def test_only_growth_at_either_end_raises_an_alarm(drive_in_port, end, later, status):
    sys, folder = drive_in_port
    write_tree(folder / end, counters(bad_packets=900))

    class Meddler(Listener):
        def progress(self, doing, detail=""):
            write_tree(folder / end, later)

    record = check_links(sysfs=sys, watch_s=0.01, listener=Meddler())
    assert (record.status, record.links[0].verdict) == (status, "ok")
    assert findings(record, "link.errors-logged" if status == "pass" else "link.errors-growing")


def test_a_link_that_loses_lanes_for_a_while_is_caught(drive_in_port, monkeypatch):
    sys, folder = drive_in_port
    widths, sleep = iter([4, 1]), time.sleep

    def meddle(seconds):
        write_tree(folder / "0000:01:00.0", {"current_link_width": next(widths, 4)})
        sleep(min(seconds, 0.01))

    monkeypatch.setattr(time, "sleep", meddle)
    assert check_links(sysfs=sys, watch_s=0.5).links[0].verdict == "degraded"


def test_an_interrupted_watch_keeps_what_it_saw(iopath, drive_in_port):
    process = iopath.start("check-links", "--sysfs", drive_in_port[0], "--watch", 600, "--json")
    wait_for_progress(process, "watching")
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert (outcome.code, outcome.record["links"][0]["verdict"]) == (130, "ok")
