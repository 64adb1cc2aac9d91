"""Stands in for NVML and one GPU, whose work `jobs/parts.AbsentGpu` books in a file."""

import struct
import time
from pathlib import Path
from types import SimpleNamespace

BOOKS = struct.Struct("qdd")
ADDRESS = "0000:3b:00.0"


def plant(iopath, other_users=()):
    """Returns the file's path."""
    path = iopath.folder / "gpu"
    path.write_bytes(bytes(BOOKS.size))
    call = f"runpy.run_path({__file__!r})['install']({str(path)!r}, {other_users!r})"
    iopath.plant(f"import runpy; {call}")
    return path


def install(path, other_users):
    import pynvml

    before = [time.monotonic(), 0]

    def utilization(_handle):
        _, booked_s, busy_until = BOOKS.unpack(Path(path).read_bytes())
        now = time.monotonic()
        done_s = booked_s - max(0, busy_until - now)
        share = (done_s - before[1]) / (now - before[0])
        before[:] = now, done_s
        return SimpleNamespace(gpu=round(100 * min(1, max(0, share))))

    def users(_handle):
        pids = (BOOKS.unpack(Path(path).read_bytes())[0], *other_users)
        return [SimpleNamespace(pid=pid) for pid in pids if pid]

    vars(pynvml).update(
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda _: object(),
        nvmlDeviceGetPciInfo=lambda _: SimpleNamespace(busId=ADDRESS),
        nvmlDeviceGetUtilizationRates=utilization,
        nvmlDeviceGetComputeRunningProcesses=users,
        nvmlDeviceGetPcieThroughput=lambda _, way: (5_000, 2_000_000)[way],
        nvmlDeviceGetCurrPcieLinkGeneration=lambda _: 4,
        nvmlDeviceGetCurrPcieLinkWidth=lambda _: 16,
    )
