"""What only a run can show: the link under load, and error counters that grow."""

import ctypes
import signal
import time
from types import SimpleNamespace

import pytest

from benchmarks.rigs.pci import Part, findings, port, write_sysfs
from benchmarks.rigs.running import PROJECT, finish, wait_for_progress
from benchmarks.rigs.trees import write_tree
from iopath_bench import Listener, check_links
from iopath_bench.pcie import observe
from iopath_bench.pcie.measure import live
from iopath_bench.pcie.measure.sysfs import Sysfs
from iopath_bench.pcie.messages import CopyDone, Copying
from iopath_bench.pcie.record import GpuCopy
from iopath_bench.pcie.worker import copying
from iopath_bench.system import gpu as gpus
from tests.pcie.pastes import said
from tests.support.absent_gpu import Libcuda

TIMED = SimpleNamespace(samples_per_s=190)  # copies of 128 MiB


@pytest.fixture
def idle_gpu(tmp_path):
    """A copy of /sys, and the folder in it of its one GPU."""
    gpu = Part("gpu", (4, 16), (1, 16))
    sys = write_sysfs([port((4, 16), gpu)], tmp_path / "sys")
    return sys, (sys / "bus/pci/devices" / gpu.address).resolve()


@pytest.fixture
def under_load(idle_gpu, monkeypatch):
    """Judges this machine as if it had that GPU, and `worker` were what copies to it."""

    def run(worker):
        def run_worker(job, *, on_result, **_):
            worker(job, SimpleNamespace(send=on_result, progress=lambda _: None))

        monkeypatch.setattr(observe, "run_worker", run_worker)
        return check_links(under_load=True)

    monkeypatch.setattr(gpus, "cards", lambda: None)
    monkeypatch.setattr(live, "Sysfs", lambda: Sysfs(idle_gpu[0]))
    monkeypatch.setattr(live, "_run_lspci", dict)
    return run


@pytest.mark.parametrize(
    ("busy_gts", "bytes_per_s", "verdict", "status", "phrase"),
    [
        (16, 25e9, "ok", "pass", "1 ok"),
        (5, 6e9, "degraded", "fail", "under load, runs at Gen2 x16"),
        (16, 6e9, "ok", "warn", "19% of what its PCIe path carries"),
    ],
)
def test_the_link_is_judged_as_it_was_during_the_copies(
    under_load, idle_gpu, busy_gts, bytes_per_s, verdict, status, phrase
):
    def worker(_job, channel):
        write_tree(folder := idle_gpu[1], {"current_link_speed": f"{busy_gts} GT/s"})
        channel.send(Copying(folder.name))
        ended_at_s = time.monotonic()
        write_tree(folder, {"current_link_speed": "2.5 GT/s"})
        channel.send(Copying(folder.name))  # it is taken too late
        channel.send(CopyDone(GpuCopy(address=folder.name, bytes_per_s=bytes_per_s), ended_at_s))

    record = under_load(worker)
    [link] = record.links
    assert (link.verdict, link.current.gts, record.status) == (verdict, busy_gts, status)
    assert link.measured_fraction == pytest.approx(bytes_per_s / link.path_bytes_per_s)
    assert phrase in said(record)


@pytest.mark.parametrize(
    ("failing", "verdict", "status"),
    [(None, "ok", "pass"), ("cuInit", "idle", "unknown"), ("cuMemAlloc_v2", "idle", "unknown")],
)
def test_the_worker_loads_the_link_and_an_idle_one_that_it_could_not_is_no_pass(
    under_load, idle_gpu, monkeypatch, failing, verdict, status
):
    libcuda, cdll = Libcuda(idle_gpu[1], "16.0 GT/s PCIe", 25e9, failing), ctypes.CDLL
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libcuda if "cuda" in name else cdll(name))
    monkeypatch.setattr(copying, "_SETTLING_S", 0)
    monkeypatch.setattr(copying, "time_steps", lambda advance, _: advance() and TIMED)
    record = under_load(copying.load_gpus)
    assert (record.links[0].verdict, record.status) == (verdict, status)
    assert (failing or "1 ok") in said(record)


def test_the_command_copies_in_a_worker(iopath, idle_gpu):
    arguments = (*map(str, idle_gpu), "16.0 GT/s PCIe", 25e9, None)
    iopath.environment["IOPATH_NO_NVML"] = "1"
    iopath.plant(
        f"import sys; sys.path.insert(0, {str(PROJECT)!r})\n"
        f"from tests.support.absent_gpu import install; install(*{arguments!r})"
    )
    [link] = iopath("check-links", "--under-load", "--json").record["links"]
    assert link["measured_bytes_per_s"] > 0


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
    widths, clock = iter([4, 1]), SimpleNamespace(now_s=0)

    def sleep(seconds):
        write_tree(folder / "0000:01:00.0", {"current_link_width": next(widths, 4)})
        clock.now_s += seconds

    monkeypatch.setattr(live, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: clock.now_s))
    assert check_links(sysfs=sys, watch_s=4).links[0].verdict == "degraded"


def test_an_interrupted_watch_keeps_what_it_saw(iopath, drive_in_port):
    process = iopath.start("check-links", "--sysfs", drive_in_port[0], "--watch", 600, "--json")
    wait_for_progress(process, "watching")
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert (outcome.code, outcome.record["links"][0]["verdict"]) == (130, "ok")
