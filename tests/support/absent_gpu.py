"""Stands in for a GPU and libcuda. Copying raises the link in a synthetic sysfs, as load does."""

import ctypes
import os
import time
from pathlib import Path


class Libcuda:
    def __init__(self, folder, busy_speed, bytes_per_s, failing):
        self.folder, self.busy_speed = Path(folder), busy_speed
        self.bytes_per_s, self.failing = bytes_per_s, failing
        self.copied = 0

    def __getattr__(self, function):
        actions = {
            "cuDeviceGetCount": lambda count: setattr(count._obj, "value", 1),
            "cuDeviceGetPCIBusId": lambda text, *_: setattr(
                text, "value", self.folder.name.encode()
            ),
            "cuMemcpyHtoD_v2": self.copy,
            "cuDevicePrimaryCtxRelease_v2": lambda _: self.set_speed("2.5 GT/s PCIe"),
        }

        def call(*arguments):
            actions.get(function, lambda *_: None)(*arguments)
            return 2 if function == self.failing else 0

        return call

    def copy(self, _to, _from, size):
        if not self.copied:
            self.set_speed(self.busy_speed)
            self.began = time.monotonic()
        self.copied += size.value
        time.sleep(max(0, self.began + self.copied / self.bytes_per_s - time.monotonic()))

    def set_speed(self, speed):
        (self.folder / "draft").write_text(speed)
        os.replace(self.folder / "draft", self.folder / "current_link_speed")


def install(sys, *libcuda):
    from iopath_bench.pcie.measure import live, sysfs

    real = ctypes.CDLL
    ctypes.CDLL = lambda name, **k: Libcuda(*libcuda) if name == "libcuda.so.1" else real(name, **k)
    live.Sysfs = lambda: sysfs.Sysfs(Path(sys))
    live._run_lspci = dict
