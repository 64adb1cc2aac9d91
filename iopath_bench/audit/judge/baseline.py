"""Turns the record of a known good node into expectations of another."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, get_args

from msgspec.structs import replace

from iopath_bench.audit.judge.presence import has_a_gpu
from iopath_bench.audit.settings import AuditSettings, Expectations, ExpectedDevices
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.inventory import Part, parts_of
from iopath_bench.storage.record import main_rates
from iopath_bench.system.record.pci import SPEEDS_GTS, WIDTHS, Link
from iopath_bench.traits import versions_of

_Kind = Literal["gpu", "nvme", "nic"]
_SAME_MEMORY_FRACTION = 0.98  # what the kernel keeps for itself varies
_SAME_TEST = {
    "storage": ("job_s", "file_bytes", "jobs"),
    "saturate": ("model", "workload", "framework", "loader", "batch_size", "emulate", "gpus"),
}


def expectations_from(
    baseline: Record, settings: AuditSettings, tables: dict[str, Any]
) -> tuple[Expectations, list[Finding]]:
    """They add to the profile's. `tables` are this audit's settings, as its record holds them."""
    unlike = [table for table in _SAME_TEST if not _is_same_test(baseline, tables, table)]
    rates = _rates(baseline, unlike)
    floors = _sizes(baseline) | {
        name: rate * settings.baseline_fraction for name, rate in rates.items() if rate
    }
    own, volume = settings.expect, baseline.volume
    cards = baseline.gpu_driver.cards if baseline.gpu_driver else ()
    expect = replace(
        own,
        devices=own.devices | {f"baseline-{n}": one for n, one in enumerate(_devices(baseline), 1)},
        at_least=replace(
            own.at_least,
            **{name: max(floor, getattr(own.at_least, name)) for name, floor in floors.items()},
        ),
        filesystems=own.filesystems or ((volume.filesystem,) if volume else ()),
        ecc=own.ecc or (bool(cards) and all(card.has_ecc_on for card in cards)),
        versions=versions_of(baseline) | own.versions,
    )
    return expect, list(_caveats(baseline, unlike))


def _is_same_test(baseline: Record, tables: dict[str, Any], table: str) -> bool:
    theirs = baseline.settings.get(table, {})
    return all(theirs.get(key) == tables[table].get(key) for key in _SAME_TEST[table])


def _devices(baseline: Record) -> Iterator[ExpectedDevices]:
    if not has_a_gpu(baseline) and baseline.status in ("pass", "warn"):
        yield ExpectedDevices(kind="gpu", count=0)
    for kind in get_args(_Kind):
        by_model: dict[str, list[Part]] = defaultdict(list)
        for part in parts_of(baseline, kind):
            by_model[part.pci_id or part.link.name].append(part)
        for parts in by_model.values():
            speeds = {part.link.path_bytes_per_s or 0 for part in parts}
            for speed in sorted(speeds):
                yield _at_least_as_fast(kind, parts, speed)


def _at_least_as_fast(kind: _Kind, parts: list[Part], bytes_per_s: float) -> ExpectedDevices:
    counted = [part for part in parts if (part.link.path_bytes_per_s or 0) >= bytes_per_s]
    slowest = min(counted, key=lambda part: part.link.path_bytes_per_s or 0)
    return ExpectedDevices(
        kind=kind,
        count=len(counted),
        name=slowest.link.name or None,
        pci_id=slowest.pci_id,
        link=str(link) if (link := _link_of_path(slowest)) else None,
        usual_addresses=tuple(part.link.address for part in counted),
    )


def _link_of_path(part: Part) -> Link | None:
    """Gen4 x8 carries as much as Gen3 x16: the one nearer to the device's own width is named."""
    links = (Link(gts, width) for gts in SPEEDS_GTS for width in WIDTHS)
    equal = [link for link in links if round(link.bytes_per_s) == part.link.path_bytes_per_s]
    width = part.link.current.width if part.link.current else 0
    return min(equal, key=lambda link: abs(link.width - width), default=None)


def _sizes(baseline: Record) -> dict[str, float]:
    machine, driver = baseline.machine, baseline.gpu_driver
    if machine is None:
        return {}
    gpu_bytes = min((gpu.memory_bytes or 0 for gpu in machine.gpus or ()), default=0)
    nvlinks = (card.active_nvlinks or 0 for card in (driver.cards if driver else ()))
    return {
        "cpus": machine.cpu_count or 0,
        "memory_bytes": _SAME_MEMORY_FRACTION * machine.memory_bytes,
        "gpu_memory_bytes": _SAME_MEMORY_FRACTION * gpu_bytes,
        "active_nvlinks": min(nvlinks, default=0),
    }


def _rates(baseline: Record, unlike: list[str]) -> dict[str, float | None]:
    copies = (copy.bytes_per_s for copy in (baseline.pci.copies if baseline.pci else ()))
    rates = {"copy_bytes_per_s": min(filter(None, copies), default=None)}
    if "storage" not in unlike:
        rates |= main_rates(baseline.storage)
    if "saturate" not in unlike and baseline.feed:
        rates["ceiling_samples_per_s"] = baseline.feed.ceiling_samples_per_s
        rates["delivered_samples_per_s"] = baseline.feed.delivered_samples_per_s
    return rates


def _caveats(baseline: Record, unlike: list[str]) -> Iterator[Finding]:
    if baseline.status in ("fail", "unknown"):
        yield Finding(
            "baseline.not-good",
            "warn",
            "baseline",
            f"its own status is {baseline.status}, so it may expect too little.",
            "take a baseline from a node that passes.",
        )
    has_rates = {"storage": bool(baseline.storage), "saturate": baseline.feed is not None}
    for table in filter(has_rates.get, unlike):
        yield Finding(
            "baseline.unlike",
            "warn",
            "baseline",
            f"it ran with other [{table}] settings, so those rates were not compared.",
            "audit both nodes with the same profile.",
        )
