"""Times how soon `saturate` starts measuring on a million files, and its memory until then.

The files are hard links to a few images. The target is 15 s.
"""

import os
import resource
import tempfile
import time
from pathlib import Path

import iopath_bench
from iopath_bench.data.formats.images import make_jpeg

FOLDERS = FILES_IN_EACH = 1000
TARGET_S = 15


class MeasuringError(Exception):
    """Ends the run at its first measurement."""


class UntilMeasuring(iopath_bench.Listener):
    def progress(self, doing: str, detail: str = "") -> None:
        if doing.startswith(("fio", "timing")):
            raise MeasuringError


def fill(root: Path) -> None:
    for index in range(FOLDERS):
        (folder := root / str(index)).mkdir(parents=True)
        (folder / "0.jpg").write_bytes(make_jpeg(index))
        for link in range(1, FILES_IN_EACH):
            os.link(folder / "0.jpg", f"{folder}/{link}.jpg")


def main() -> bool:
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        fill(data := Path(folder, "data"))
        began = time.monotonic()
        try:
            iopath_bench.saturate(data=data, scratch=folder, emulate=1, listener=UntilMeasuring())
        except MeasuringError:
            seconds = time.monotonic() - began
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"Measuring began after {seconds:.1f} s; the largest child took {peak_kib // 1024} MiB.")
    return seconds <= TARGET_S
