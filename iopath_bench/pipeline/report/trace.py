"""A record's timeline in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.system.record.timeline import Sample, Span, Timeline

Event = dict[str, Any]

_COUNTERS, _TRIALS = 2**30, 2**30 + 1  # above any process's id
_HOST_RATES = {
    "job_cpu_s": "job: cores running",
    "job_run_queue_s": "job: threads waiting for a core",
    "throttled_s": "job: throttled by its quota",
    "job_requested_bytes": "job: bytes/s requested",
    "job_storage_bytes": "job: bytes/s from storage",
}
_DISK_RATES = {
    "reads": "reads/s",
    "read_bytes": "bytes/s read",
    "written_bytes": "bytes/s written",
    "busy_s": "busy",
}
_NODE_RATES = {"user_cpu_s": "user", "system_cpu_s": "system", "io_wait_s": "I/O wait"}
_GPU_GAUGES = {
    "utilization_fraction": "busy",
    "sm_activity_fraction": "SMs active",
    "power_w": "watts",
    "received_bytes_per_s": "PCIe bytes/s in",
    "sent_bytes_per_s": "PCIe bytes/s out",
}


def render_trace(record: Record) -> bytes:
    timeline, feed = record.timeline or Timeline(host=[], gpu=[]), record.feed
    numbers = {rank.pid: rank.number for rank in feed.ranks} if isinstance(feed, JobFeed) else {}
    names = {
        pid: f"rank {numbers[pid]}" if pid in numbers else "training"
        for pid in {span.pid for span in timeline.spans}
    }
    names |= {_COUNTERS: "counters", **({_TRIALS: "trials"} if feed and feed.trials else {})}
    events = [
        *({"ph": "M", "name": "process_name", "pid": n, "args": {"name": names[n]}} for n in names),
        *map(_span, timeline.spans),
        *(event for trial in (feed.trials if feed else ()) for event in _trial(trial)),
        *_counters(timeline),
    ]
    return json.dumps({"traceEvents": events}, separators=(",", ":")).encode()


def _slice(name: str, pid: int, start_s: float, end_s: float, **details: object) -> Event:
    start, end = round(start_s * 1e6), round(end_s * 1e6)
    known = {key: value for key, value in details.items() if value is not None}
    place = {"pid": pid, "tid": pid, "ts": start, "dur": end - start}
    return {"ph": "X", "name": name, **place, "args": known}


def _span(span: Span) -> Event:
    if span.phase == "steady":
        name = "step" if span.kind == "work" else "wait"
    else:
        name = f"wait: {span.phase}" if span.kind == "wait" else span.phase
    return _slice(name, span.pid, span.start_s, span.end_s, samples=span.samples)


def _trial(trial: Trial) -> Iterator[Event]:
    rate = trial.samples_per_s
    name = trial.fix or trial.name
    yield _slice(name, _TRIALS, trial.start_s, trial.end_s, samples_per_s=rate)
    began_s = trial.start_s
    for step in trial.steps:
        if step.wait_s is not None:
            fetched_s = min(began_s + step.wait_s, step.time_s)
            yield _slice("wait", _TRIALS, began_s, fetched_s)
            yield _slice("step", _TRIALS, fetched_s, step.time_s, samples=step.samples)
        began_s = step.time_s


def _counters(timeline: Timeline) -> Iterator[Event]:
    yield from _rates(timeline.host, _HOST_RATES, "")
    yield from _rates(timeline.node, _NODE_RATES, "node: cores in ")
    firsts = {disk.name: disk for disk in reversed(timeline.disks)}
    used = (disk.name for disk in timeline.disks if any(disk.since(firsts[disk.name]).values()))
    for name in dict.fromkeys(used):
        yield from _rates(
            (one for one in timeline.disks if one.name == name), _DISK_RATES, f"{name}: "
        )
    for pid in dict.fromkeys(progress.pid for progress in timeline.progress):
        own = (one for one in timeline.progress if one.pid == pid)
        yield from _rates(own, {"samples": "samples/s"}, f"process {pid}: ")
    for gpu in timeline.gpu:
        for field, label in _GPU_GAUGES.items():
            if (value := getattr(gpu, field)) is not None:
                yield _counter(f"GPU {gpu.address}: {label}", gpu.time_s, value)


def _rates(samples: Iterable[Sample], labels: Mapping[str, str], prefix: str) -> Iterator[Event]:
    """A counter holds its value until its next event, so each rate stands at its start."""
    for earlier, later in pairwise(samples):
        grown, seconds = later.since(earlier), later.time_s - earlier.time_s
        for field, label in labels.items():
            if field in grown and seconds > 0:
                yield _counter(prefix + label, earlier.time_s, grown[field] / seconds)


def _counter(name: str, time_s: float, value: float) -> Event:
    name, _, key = name.rpartition(": ")  # viewers join the two again
    arguments = {key: round(value, 4)}
    return {"ph": "C", "name": name, "pid": _COUNTERS, "ts": round(time_s * 1e6), "args": arguments}
