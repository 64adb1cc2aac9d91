"""The fault lab's cases: each plants a fault with a known answer, and runs `saturate` under it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.rigs import faults as lab

FILE_BYTES = 111_000
_MEMORY_LIMIT_BYTES = 1_300_000_000
_COPIES_OVER_THE_LIMIT = 13


@dataclass(frozen=True)
class Case:
    """Caps and the demand are multiples of the healthy supply, so a case suits any machine."""

    framework: str
    answer: str
    demand: float
    faults: dict = field(default_factory=dict)
    host_cause: str | None = None

    @property
    def name(self):
        planted = " ".join(f"{fault}={strength:g}" for fault, strength in self.faults.items())
        return f"{self.framework} {planted or 'healthy'}"

    @property
    def needs_the_supply(self):
        return bool(self.demand) or any(one.endswith(("_bytes", "_iops")) for one in self.faults)


BANDWIDTH, IOPS, LATENCY = "storage-bandwidth", "storage-iops", "storage-latency"
CASES = [
    Case("torch", "none", 0.75),
    Case("torch", "none", 0.72, {"cgroup_bytes": 3}),
    Case("torch", "none", 0.72, {"cgroup_bytes": 0.5, "large_dataset": 1}),
    Case("torch", BANDWIDTH, 3, {"cgroup_bytes": 0.3}),
    Case("torch", BANDWIDTH, 0.8, {"cgroup_bytes": 0.6}),
    Case("torch", BANDWIDTH, 3, {"hidden_bytes": 0.4}),
    Case("torch", IOPS, 3, {"cgroup_iops": 0.7}),
    Case("torch", IOPS, 0.8, {"cgroup_iops": 1.5}),
    Case("torch", IOPS, 3, {"hidden_iops": 1}),
    Case("torch", LATENCY, 3, {"read_s": 0.005}),
    Case("torch", LATENCY, 0.8, {"open_s": 0.008}),
    Case("torch", LATENCY, 3, {"open_s": 0.03}),
    Case("torch", "cpu", 3, {"quota": 0.5}, "host.cpu-quota"),
    Case("torch", "cpu", 0.9, {"quota": 1.2}, "host.cpu-quota"),
    Case("torch", "cpu", 3, {"cpus": 1}, "host.affinity"),
    Case("torch", "workers", 3, {"workers": 1}),
    Case("torch", "workers", 0.8, {"workers": 0}),
    Case(
        "torch",
        BANDWIDTH,
        0.8,
        {"cgroup_bytes": 0.5, "large_dataset": 1, "memory_limit": 1},
        "host.memory-limit",
    ),
    Case("tensorflow", "none", 0.75),
    Case("tensorflow", "none", 0.72, {"cgroup_iops": 4}),
    Case("tensorflow", BANDWIDTH, 3, {"cgroup_bytes": 0.4}),
    Case("tensorflow", BANDWIDTH, 0.8, {"hidden_bytes": 0.5}),
    Case("tensorflow", IOPS, 3, {"cgroup_iops": 0.4}),
    Case("tensorflow", IOPS, 0.8, {"hidden_iops": 0.3}),
    Case("tensorflow", LATENCY, 3, {"read_s": 0.015}),
    Case("tensorflow", LATENCY, 0.8, {"open_s": 0.01}),
    Case("tensorflow", "cpu", 3, {"quota": 0.7}, "host.cpu-quota"),
    Case("tensorflow", "cpu", 0.9, {"cpus": 1}, "host.affinity"),
    Case("tensorflow", "workers", 3, {"workers": 1}),
]

# With no demand, the real GPU takes the batches.
GPU_CASES = [
    Case("torch", BANDWIDTH, 0, {"hidden_bytes": 0.4}),
    Case("torch", "cpu", 0, {"cpus": 4}, "host.affinity"),
]


class FaultLab:
    def __init__(self, folder, disk, images, arguments):
        self.folder, self.disk, self.arguments = folder, disk, arguments
        shutil.copytree(images, disk.path / "data")
        subprocess.run(["sync", "--file-system", self.disk.path])

    def run(self, case, supply, *more):
        """Returns the record. `supply` is what the same machine delivers with no fault."""
        with ExitStack() as stack:
            root, prefix = self._plant(case.faults, supply, stack)
            data = self._large_dataset() if "large_dataset" in case.faults else root / "data"
            arguments = [
                *("--framework", case.framework, "--data", data, "--scratch", root / "scratch"),
                *("--cache", "auto" if "large_dataset" in case.faults else "cold"),
                *(["--emulate", case.demand * supply] if case.demand else []),
                *(["--workers", case.faults["workers"]] if "workers" in case.faults else []),
                *("--json", "--out", self.folder / "record.json", *self.arguments, *more),
            ]
            command = [*prefix, sys.executable, "-m", "iopath_bench", "saturate", *arguments]
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.stdout, done.stderr  # a run with no verdict exits 3, and counts as wrong
        return json.loads(done.stdout)

    def _plant(self, faults, supply, stack):
        scales = {"bytes": supply * FILE_BYTES, "iops": supply}
        root, prefix, on_fuse = self.disk.path, [], {}
        for fault, strength in faults.items():
            place, _, kind = fault.partition("_")
            if place == "cgroup":
                cap = {"rbps" if kind == "bytes" else "riops": round(strength * scales[kind])}
                prefix += stack.enter_context(lab.io_cap(self.disk, **cap))
            elif place == "hidden":  # no cgroup tells of it, as on a cloud volume
                on_fuse["bytes_per_s" if kind == "bytes" else "iops"] = strength * scales[kind]
            elif kind == "s":
                on_fuse[fault] = strength
            elif fault == "quota":
                prefix += stack.enter_context(lab.cpu_quota(strength))
            elif fault == "memory_limit":
                prefix += stack.enter_context(lab.memory_limit(_MEMORY_LIMIT_BYTES))
            elif fault == "cpus":
                cpus = sorted(os.sched_getaffinity(0))[:strength]
                prefix += ["taskset", "--cpu-list", ",".join(map(str, cpus))]
        if on_fuse:
            place = Path(tempfile.mkdtemp(dir=self.folder))
            root = stack.enter_context(lab.slow_mount(place, self.disk.path, **on_fuse)).path
        return root, prefix

    def _large_dataset(self):
        large = self.disk.path / "large"
        if not large.exists():
            for copy in range(_COPIES_OVER_THE_LIMIT):
                shutil.copytree(self.disk.path / "data", large / str(copy))
            subprocess.run(["sync", "--file-system", large])
        return large


@contextmanager
def fault_lab(folder, images, *arguments, disk_bytes=3_000_000_000):
    with lab.loop_disk(folder, disk_bytes) as disk:
        yield FaultLab(folder, disk, images, arguments)
