"""Unmodified training scripts under planted faults, each with a known answer."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from unittest import SkipTest

from benchmarks.rigs import absent_nvml
from benchmarks.rigs import faults as lab
from benchmarks.rigs.running import PROJECT, QUICK

JOBS = PROJECT / "benchmarks/jobs"
FILE_BYTES = 110_000
TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


@dataclass(frozen=True)
class Case:
    script: str
    flags: str
    answer: str
    finding: str | None = None
    """One that must be raised. With none, a job that is fed must have no warning."""
    faults: dict = field(default_factory=dict)

    @property
    def name(self):
        faults = (f"{name}={value:g}" for name, value in self.faults.items())
        return " ".join([self.script, *self.flags.split(), *faults])

    def is_right(self, record):
        warnings = {one["id"] for one in record["findings"] if one["status"] in ("warn", "fail")}
        if self.answer == "none" and self.finding is None:
            return record["feed"]["bottleneck"] == "none" and record["status"] == "pass"
        return record["feed"]["bottleneck"] == self.answer and self.finding in (None, *warnings)


# The step takes 200 samples/s, or 22 MB/s of files.
# Taking a batch can cost a slow host 5% of that step, so some fed jobs have a longer one.
RESTARTS = "--batches 10 --start-ms 600"
SLOW_RANK = "--workers 1 --sleep-ms 10 --slow-rank 1"
CASES = [
    Case("plain", "--cpu-ms 3 --batches 40 --seconds 9 --persistent --evaluate --save", "none"),
    Case("plain", "--cpu-ms 3", "none", faults={"rbps": 32e6}),
    Case("plain", "--workers 1 --cpu-ms 10", "workers"),
    Case("plain", "--workers 0 --cpu-ms 4", "workers"),
    Case("plain", "--sleep-ms 20", "workers"),
    Case("plain", "--workers 3 --cpu-ms 20", "cpu"),
    Case("plain", "--cpu-ms 8", "cpu", "host.cpu-quota", {"quota": 0.8}),
    Case("plain", "--cpu-ms 8", "cpu", "host.affinity", {"cpus": 1}),
    Case("plain", "", "storage-bandwidth", faults={"rbps": 8e6}),
    Case("plain", "", "storage-iops", faults={"riops": 80}),
    Case("plain", "", "storage-latency", faults={"open_s": 0.025}),
    Case("plain", "--seconds 8", "storage-latency", faults={"read_s": 0.025}),
    Case("plain", "--seconds 8", "storage-bandwidth", faults={"bytes_per_s": 6e6}),
    Case("plain", "--seconds 8", "storage-iops", faults={"iops": 60}),
    Case("plain", RESTARTS, "workers", "host.worker-restarts"),
    Case("plain", "--batches 20 --start-ms 600 --persistent --seconds 7", "none"),
    Case("plain", "--leak-kb 1000 --step-ms 250 --seconds 8", "none", "host.memory-growth"),
    Case("plain", "", "none", faults={"gpu": 1}),
    Case("plain", "--reads-back 4 --step-ms 250", "none", "job.host-syncs", {"gpu": 1}),
    Case("plain", "--workers 1 --cpu-ms 10", "workers", faults={"gpu": 1}),
    Case("plain", "--workers 1 --cpu-ms 2", "none", faults={"ranks": 2}),
    Case("plain", SLOW_RANK, "workers", "feed.straggler", {"ranks": 2}),
    Case("plain", "--cpu-ms 10", "cpu", faults={"ranks": 2}),
    Case("with_lightning", "--cpu-ms 1 --batches 35 --persistent", "none"),
    Case("with_lightning", "--workers 1 --cpu-ms 10", "workers"),
    Case("with_lightning", f"{RESTARTS} --seconds 8", "workers", "host.worker-restarts"),
    Case("with_lightning", "", "storage-iops", faults={"riops": 80}),
    Case("with_keras", "--cpu-ms 1 --evaluate --save --batches 30 --seconds 8", "none"),
    Case("with_keras", "--workers 1 --cpu-ms 12", "workers"),
    Case("with_keras", "--workers 4 --cpu-ms 24", "cpu"),
    Case("with_keras", "--workers 4 --cpu-ms 15 --python-map", "contention"),
    Case("with_keras", "", "storage-latency", faults={"open_s": 0.025}),
]


def job_command(script, flags):
    return [sys.executable, JOBS / f"{script}.py", *flags.split()]


def run_case(case, iopath):
    """iopath itself stays outside the job's limits, as it would outside a container."""
    faults, folder = dict(case.faults), Path(iopath.folder)
    cpus = sorted(os.sched_getaffinity(0))[: faults.pop("cpus", 2)]
    if len(os.sched_getaffinity(0)) < 2:
        raise SkipTest("needs two cores")
    prefix, command = (
        ["taskset", "-c", ",".join(map(str, cpus))],
        job_command(case.script, case.flags),
    )
    with ExitStack() as stack:
        if ranks := faults.pop("ranks", None):
            command[:1] = [*TORCHRUN, f"--nproc-per-node={ranks}"]
        if faults.pop("gpu", None):
            command += ["--gpu", absent_nvml.plant(iopath)]
        if quota := faults.pop("quota", None):
            prefix += stack.enter_context(lab.cpu_quota(quota))
        if faults.keys() & {"rbps", "riops"}:
            disk = stack.enter_context(lab.loop_disk(folder, 100_000_000))
            command += ["--files", write_files(disk.path / "files")]
            caps = {name: round(cap) for name, cap in faults.items()}
            prefix += stack.enter_context(lab.io_cap(disk, **caps))
        elif faults:
            files = write_files(folder / "files")
            command += [
                "--files",
                stack.enter_context(lab.slow_mount(folder, files, **faults)).path,
            ]
        return iopath("watch", "--json", "--profile", QUICK, "--", *prefix, *command)


def write_files(folder):
    folder.mkdir()
    for index in range(200):
        with (folder / f"{index:03}").open("wb") as file:
            file.write(os.urandom(FILE_BYTES))
            file.flush()
            os.fsync(file.fileno())  # or it could not be evicted
    return folder
