"""Measurements made up for the judges and the reports, which need no machine."""

import io

from msgspec.structs import replace
from rich.console import Console

from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.structs import Interval
from iopath_bench.data.catalog import loaders_for
from iopath_bench.data.record import Dataset
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.judge.feed.calibration import Calibration
from iopath_bench.pipeline.judge.feed.findings import feed_findings
from iopath_bench.pipeline.judge.feed.fixes import ranked_fixes
from iopath_bench.pipeline.judge.feed.rates import with_conclusions
from iopath_bench.pipeline.record.feed import Evidence, Feed, Trial
from iopath_bench.report.compose import compose
from iopath_bench.report.terminal import draw
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.record.volume import Volume

SETTINGS = load_profile().saturate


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


def judged_feed(*trials, on=None, volume=None, **changes):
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
    feed = Feed(**fields | changes)
    return with_conclusions(feed, on or machine(), find_model("resnet50"), SETTINGS, volume)


def predicted(feed):
    known = Calibration(
        feed=feed, machine=machine(), loaders=loaders_for("images", "torch"), fio=[]
    )
    can_predict = feed.is_starved and known.is_possible and not feed.fixes
    return replace(feed, fixes=ranked_fixes(known, [])) if can_predict else feed


def record_of(feed, findings):
    fields = {"format": 1, "version": "0", "command": "saturate", "started_at": "", "settings": {}}
    return Record(**fields, complete=True, machine=machine(), feed=feed, findings=list(findings))


def report(feed, on_volume=None):
    """Its words as a terminal shows them, with single spaces between."""
    feed = predicted(feed)
    record = record_of(feed, feed_findings(feed, machine(), on_volume, SETTINGS))
    console = Console(file=io.StringIO(), width=100)
    console.print(draw(compose(record)))
    return " ".join(console.file.getvalue().split())
