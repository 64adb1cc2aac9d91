"""Times whole commands against their targets."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    arguments: str
    target_s: float
    repeats: int


CASES = [
    Case("--help", 0.5, 11),
    Case("check-links", 0.5, 11),
    Case("saturate --model resnet50 --emulate h100", 60, 1),
    Case("saturate --model resnet50 --emulate h100 --framework tensorflow", 60, 1),
]


def time_once(arguments: list[str]) -> float:
    """In an empty cache folder, so that nothing generated earlier is reused."""
    cache = Path.home() / ".cache"
    cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        environment = {**os.environ, "XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "iopath_bench", *arguments],
            capture_output=True,
            text=True,
            cwd=folder,
            env=environment,
        )
        seconds = time.monotonic() - began
    if "error: " in done.stderr or not done.stdout:
        sys.exit(done.stderr)
    return seconds


def main(only: str = "") -> bool:
    missed = False
    for case in (case for case in CASES if only in case.arguments):
        seconds = statistics.median(time_once(case.arguments.split()) for _ in range(case.repeats))
        missed |= seconds > case.target_s
        print(f"{seconds:6.2f} s  of {case.target_s:4} s  iopath {case.arguments}")
    return not missed
