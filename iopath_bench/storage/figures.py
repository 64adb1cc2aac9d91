"""fio's part of a record's flat list of figures."""

import math
from collections import Counter
from collections.abc import Iterator

import msgspec

from iopath_bench.core import units
from iopath_bench.core.metrics import Conditions, Figure, Noise
from iopath_bench.core.record import Record
from iopath_bench.core.saved_settings import asked_settings
from iopath_bench.storage.record import StorageResult

_LATENCY_RESOLUTION_S = 0.001
_FILE = "fio's file"
_LARGE_FILE_BYTES = 2**30  # from here on, the time and the free space decide its size


class _Queue(msgspec.Struct):
    threads: int | None = None
    depth: int | None = None


class _Asked(msgspec.Struct):
    job_s: float | None = None
    file_bytes: int | None = None
    jobs: dict[str, _Queue] = msgspec.field(default_factory=dict)


def storage_figures(record: Record) -> Iterator[Figure]:
    seen, asked = Counter[str](), asked_settings(record, "storage", _Asked)
    chosen = frozenset([_FILE] if (asked.file_bytes or 0) >= _LARGE_FILE_BYTES else [])
    is_incidental = storage_is_incidental(record)
    for result in record.storage:
        seen[result.label] += 1
        job = result.label + (f" #{seen[result.label]}" if seen[result.label] > 1 else "")
        for made in _of_a_job(record, result, job, _conditions(result, asked)):
            figure = made._replace(chosen=chosen, is_incidental=is_incidental)
            if record.sweep and result.name in record.sweep.jobs:
                # A sweep takes its request size from a sample, and ends where it levels off.
                is_optional = figure.is_optional or result.name != record.sweep.jobs[0]
                sampled = chosen | {f"fio job {result.name}"}
                figure = figure._replace(chosen=sampled, is_optional=is_optional)
            yield figure


def _of_a_job(
    record: Record, result: StorageResult, job: str, conditions: Conditions
) -> Iterator[Figure]:
    volume, noise = record.volume, storage_noise(record)

    def figure(name: str, value: float, noise: Noise | None, margin: float = 0) -> Figure:
        place = volume.mount_point if volume else ""
        made = Figure(f"storage_{name}", value, job, "", noise, margin, conditions)
        return made._replace(place=place, is_cached=result.from_memory)

    # One size of request makes the two the same fact, so only the telling one is compared.
    by_requests = result.pattern in ("random-read", "small-files")
    for way in ("read", "write", "mixed"):
        rates = {unit: getattr(result, f"{way}_{unit}") for unit in ("bytes_per_s", "iops")}
        is_by_requests = rates["iops"] and (by_requests or not rates["bytes_per_s"])
        for unit, value in rates.items():
            if value:
                of_unit = noise if (unit == "iops") == bool(is_by_requests) else None
                yield figure(f"{way}_{unit}", value, of_unit, result.variation_fraction or 0)
    # A cap steadies the rate by holding requests back, which does not steady their latency.
    of_latency = noise if _is_own_drive(record) and not _is_capped(record) else "shared_storage"
    for way in ("read", "write", "sync"):
        if (latency := getattr(result, f"{way}_latency")) and latency.p99_s:
            yield figure(f"{way}_p99_s", latency.p99_s, of_latency).as_tail(_LATENCY_RESOLUTION_S)


def storage_noise(record: Record) -> Noise:
    """A virtual or remote disk's speed follows its other users, unless a cap is what holds it."""
    is_steady = record.volume is None or _is_capped(record) or _is_own_drive(record)
    return "storage" if is_steady else "shared_storage"


def storage_is_incidental(record: Record) -> bool:
    """The run asked only what feeds the step, and a shared disk had twice the speed for that."""
    if record.command != "saturate" or not record.feed or storage_noise(record) != "shared_storage":
        return False
    alone = next((one.samples_per_s for one in record.feed.stages if one.name == "storage"), None)
    return (alone or 0) > 2 * (record.feed.delivered_samples_per_s or math.inf)


def _is_capped(record: Record) -> bool:
    is_held = any((f.id, f.status) == ("storage.cgroup-limit", "warn") for f in record.findings)
    return is_held or bool(record.volume and record.volume.io_limits and not record.storage)


def _is_own_drive(record: Record) -> bool:
    if record.volume is None or record.volume.medium != "local":
        return False
    has_a_link = {link.address for link in record.links if link.judged_at}
    are_own = [
        drive.transport == "sata" or (drive.transport == "nvme" and drive.pci_address in has_a_link)
        for drive in record.volume.drives
    ]
    return bool(are_own) and all(are_own)


def _conditions(result: StorageResult, asked: _Asked) -> Conditions:
    """The queue that was asked for counts, as slow storage is given a shorter one."""
    asked = asked if result.job_text else _Asked()
    queue = asked.jobs.get(result.name) or _Queue(result.threads, result.depth)
    threads, depth, size = (n or "?" for n in (queue.threads, queue.depth, result.request_bytes))
    shape = f"{threads} × {depth} requests of {size} bytes"
    conditions = {
        f"fio job {result.name}": shape + (", buffered" if result.direct is False else ""),
        "fio's time for a job": asked.job_s and units.duration(asked.job_s),
        _FILE: asked.file_bytes and units.size(asked.file_bytes),
    }
    return tuple((name, text) for name, text in conditions.items() if text)
