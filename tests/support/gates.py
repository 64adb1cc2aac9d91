"""Saved runs, and ways to make them worse, for `compare` and `fleet`."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from benchmarks.rigs.running import PROJECT
from iopath_bench import load_record

DAY_S = 86_400


def saved(name):
    """A real record. `audit` and `storage` are of a virtual disk."""
    return load_record(PROJECT / f"tests/promises/records/format-1/{name}.json.gz")


def changes(record):
    return {(one.metric, one.subject): one.change for one in record.comparison.ratios}


def said(record):
    return " ".join(f"{one.subject}: {one.message}" for one in record.findings)


def later(record, seconds):
    start = datetime.fromisoformat(record.started_at) + timedelta(seconds=seconds)
    return replace(record, started_at=start.isoformat())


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
