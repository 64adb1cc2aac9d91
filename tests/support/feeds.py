"""Synthetic measurements for the judges and the reports, which need no machine."""

import io
from functools import cached_property

from msgspec.structs import replace
from rich.console import Console

from iopath_bench.core.findings import overall_status
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.structs import Interval
from iopath_bench.data.catalog import loaders_for
from iopath_bench.data.record import Dataset
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.judge.diagnosis import diagnose
from iopath_bench.pipeline.record.feed import Evidence, Feed, Trial
from iopath_bench.pipeline.report.feed import record_view
from iopath_bench.report.terminal import draw
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.record.volume import Volume

PROFILE = load_profile()


def machine(cores=16, **changes):
    fields = {
        "hostname": "node1",
        "kernel": "6.8.0",
        "architecture": "x86_64",
        "python": "3.11.7",
        "cpu_model": None,
        "cpu_count": cores,
        "allowed_cpus": list(range(cores)),
        "cpu_quota_cores": None,
        "memory_bytes": 10**11,
        "memory_limit_bytes": None,
        "available_memory_bytes": 10**11,
        "shared_memory_free_bytes": 10**10,
        "gpus": None,
        "gpu_driver": None,
    }
    return Machine(**fields | changes)


def dataset(**changes):
    fields = {
        "path": "/data",
        "generated": False,
        "file_count": 1000,
        "fully_listed": True,
        "class_count": 10,
        "mean_file_bytes": 110_000,
        "ignored_count": 0,
    }
    return Dataset(**fields | changes)


def trial(name, rate, margin=0.01, readers=None, **evidence):
    return Trial(
        name=name,
        start_s=0,
        samples_per_s=rate,
        interval=None if margin is None else Interval(rate * (1 - margin), rate * (1 + margin)),
        steps=[Step(time_s=10, samples=round(10 * rate), wait_s=None)],
        readers=readers,
        evidence=Evidence(**evidence),
    )


def volume(**changes):
    fields = {"path": "/data", "mount_point": "/", "filesystem": "ext4", "source": "/dev/vda"}
    return Volume(**fields | {"options": [], "medium": "local"} | changes)


def model_feed(*trials, **changes):
    fields = {
        "model": "resnet50",
        "framework": "torch",
        "loader": "stock",
        "workers": 16,
        "batch_size": 256,
        "cache": "cold",
        "dataset": dataset(),
        "consumer": "gpu",
        "trials": trials,
    }
    return Feed(**fields | changes)


class Diagnosed:
    """A feed's diagnosis and its report. `parts` are the record's other measurements."""

    def __init__(self, feed, on=None, loaders=None, **parts):
        command = "watch" if feed.starved_is_estimate else "saturate"
        envelope = {"format": 1, "version": "0", "started_at": "", "settings": {}, "complete": True}
        record = Record(**envelope, command=command, machine=on or machine(), feed=feed, **parts)
        demands = find_model("resnet50").demand
        self.feed, findings, self.needs_storage_probe = diagnose(
            record, PROFILE, loaders=loaders, demands=demands
        )
        self.status = overall_status(findings)
        record.feed, record.findings, record.status = self.feed, findings, self.status
        self.record, self.blocks = record, list(record_view(record))
        self.headline = f"{self.blocks[0].label} {self.blocks[0].text}"
        self.findings = {finding.id: finding for finding in findings}
        self.fixes = {fix.id: fix for fix in self.feed.fixes}

    @cached_property
    def text(self):
        """Its words as a terminal shows them, with single spaces between."""
        console = Console(file=io.StringIO(), width=100)
        console.print(draw(self.blocks))
        return " ".join(console.file.getvalue().split())


def judged(*trials, on=None, volume=None, links=(), **changes):
    """A catalog model's run, with PyTorch's reference loaders to choose from."""
    loaders = loaders_for("images", "torch")
    return Diagnosed(model_feed(*trials, **changes), on, loaders, volume=volume, links=list(links))


def judged_feed(*trials, on=None, volume=None, **changes):
    """With no fixes."""
    return Diagnosed(model_feed(*trials, **changes), on, volume=volume).feed


def stages(delivered=2000, storage=100_000, *, ceiling=4000, workers=16, margin=0.01):
    """On 16 cores, where the stock loader takes 8 ms for a sample."""

    def busy(name, rate):
        return trial(name, rate, margin, job_cores=rate * 0.008, free_cores=16 - rate * 0.008)

    return (
        trial("ceiling", ceiling, job_cores=0),
        busy("decode", 125 * max(1, workers)),
        busy("delivered", delivered),
        trial("storage", storage, readers=workers, job_cores=0),
    )


def probes(more_readers, whole, small):
    rates = {"more-readers": more_readers, "whole-files": whole, "small-requests": small}
    return [trial(f"storage-{name}", rate, readers=64) for name, rate in rates.items()]


def tried(fix, rate, **evidence):
    return replace(trial("fix", rate, **evidence), fix=fix)
