"""Locking clocks, against a stand-in for NVML. No test touches a real card's."""

import os
import subprocess
import sys

import pytest

from benchmarks.rigs.running import PROJECT, wait_until

FAKE = """
import pynvml
from types import SimpleNamespace

def note(text):
    with open({log!r}, "a") as log:
        log.write(text + " ")

def lock(card, lowest, highest):
    if card == {refuses}:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
    note(f"lock-{{card}}-{{highest}}")

vars(pynvml).update(
    nvmlInit=lambda: None,
    nvmlDeviceGetCount=lambda: 2,
    nvmlDeviceGetHandleByIndex=lambda index: index + 1,
    nvmlDeviceGetPciInfo=lambda card: SimpleNamespace(busId=f"0000:0{{card}}:00.0"),
    nvmlDeviceSetGpuLockedClocks=lock,
    nvmlDeviceResetGpuLockedClocks=lambda card: note(f"unlock-{{card}}"),
)
"""
HOLD = """
import os
from iopath_bench.system.gpu.clocks import locked_clocks
with locked_clocks(["0000:01:00.0", "0000:02:00.0"], 1.5e9):
    {ending}
"""
BOTH = "lock-1-1500 lock-2-1500 unlock-2 unlock-1 "


@pytest.mark.parametrize(
    ("ending", "refuses", "expected"),
    [
        ("pass", 0, BOTH),
        ("raise KeyboardInterrupt", 0, BOTH),
        ("os.kill(os.getpid(), 9)", 0, BOTH),
        ("pass", 2, "lock-1-1500 unlock-1 "),
    ],
)
def test_the_lock_is_undone_however_the_run_ends(iopath, tmp_path, ending, refuses, expected):
    iopath.plant(FAKE.format(log=str(log := tmp_path / "log"), refuses=refuses))
    command = [sys.executable, "-c", HOLD.format(ending=ending)]
    done = subprocess.run(
        command, cwd=PROJECT, env=os.environ | iopath.environment, capture_output=True
    )
    wait_until(lambda: log.read_text() == expected)
    assert log.read_text() == expected
    assert (b"could not be locked" in done.stderr) == bool(refuses)
