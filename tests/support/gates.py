"""Saved and made-up runs, and ways to make them worse, for `compare` and `fleet`."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from benchmarks.rigs.running import PROJECT
from iopath_bench import load_record, save_record

CODES = {"pass": 0, "warn": 0, "fail": 1, "unknown": 3}
DAY_S = 86_400


def saved(name):
    """A real record. `audit` and `storage` are of a virtual disk."""
    return load_record(PROJECT / f"tests/promises/records/format-1/{name}.json.gz")


def changes(record):
    return {(one.metric, one.subject): one.change for one in record.comparison.ratios}


def said(record):
    return " ".join(f"{one.subject}: {one.message}" for one in record.findings)


def write_runs(folder, *records):
    folder.mkdir(exist_ok=True)
    for number, record in enumerate(records):
        save_record(record, folder / f"{number}.json")
    return folder


def later(record, seconds):
    start = datetime.fromisoformat(record.started_at) + timedelta(seconds=seconds)
    return replace(record, started_at=start.isoformat())


def on_host(record, name, **ids):
    return replace(record, machine=replace(record.machine, hostname=name, **ids))


def scaled(record, share, chance=None, spread=0.02):
    """Its fio reads. With `chance`, each job has its own noise of that standard deviation."""

    def job(one):
        factor = share * (chance.lognormvariate(0, spread) if chance else 1)
        return replace(
            one, read_bytes_per_s=one.read_bytes_per_s * factor, read_iops=one.read_iops * factor
        )

    return replace(record, storage=list(map(job, record.storage)))


def with_case(record, **fields):
    """Its last case. A function is given the field's old value."""
    *others, case = record.benchmarks
    new = {name: how(getattr(case, name)) if callable(how) else how for name, how in fields.items()}
    return replace(record, benchmarks=[*others, replace(case, **new)])


def with_feed(record, **fields):
    return replace(record, feed=replace(record.feed, **fields))


def on_a_virtual_disk(record):
    drive = replace(record.volume.layers[0], transport="virtio")
    return replace(record, volume=replace(record.volume, layers=(drive,)))
