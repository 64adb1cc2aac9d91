"""Sets the measured speed beside what could cap it: the links, and the cgroup's limits."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.volume import IoLimit, Volume

LINK_IS_FULL_FRACTION = 0.8  # packet overhead takes the rest
_BEYOND_LINK_FRACTION = 1.05
_CAP_IS_REACHED_FRACTION = 0.85
_CAPS = {
    "read_bytes_per_s": "reads",
    "read_iops": "reads",
    "write_bytes_per_s": "writes",
    "write_iops": "writes",
}


def limit_findings(
    results: list[StorageResult], volume: Volume, links: list[DeviceLink]
) -> Iterator[Finding]:
    yield from _link_limit(results, volume, links)
    for limit in volume.io_limits:
        yield from _cgroup_limit(results, limit)
    for layer in volume.walk():
        if layer.missing_drives:
            yield Finding(
                id="storage.raid-degraded",
                status="warn",
                subject=layer.name,
                message=f"the array lacks {units.count(layer.missing_drives, 'drive')}.",
                fix="see /proc/mdstat, replace the drive, and measure again after the rebuild.",
            )


def is_beyond_link(bytes_per_s: float, volume: Volume) -> bool:
    return bytes_per_s > _BEYOND_LINK_FRACTION * (volume.link_bytes_per_s or float("inf"))


def _link_limit(
    results: list[StorageResult], volume: Volume, links: list[DeviceLink]
) -> Iterator[Finding]:
    best = max((result.read_bytes_per_s or 0 for result in results), default=0)
    capacity = volume.link_bytes_per_s
    if not capacity or best < LINK_IS_FULL_FRACTION * capacity:
        return
    what = _links_in_words(volume, links)
    if is_beyond_link(best, volume):
        yield Finding(
            id="storage.beyond-link",
            status="warn",
            subject="reads",
            message=f"{units.bandwidth(best)} is more than the {units.bandwidth(capacity)} of "
            f"{what}: a cache served it, or the link is a hypervisor's invention. "
            "No estimate rests on it.",
            fix="measure with a larger file: --profile thorough.",
        )
        return
    could_be_faster = any(link.status in ("warn", "fail") for link in links)
    yield Finding(
        id="storage.link-limited",
        status="warn" if could_be_faster else "pass",
        subject="reads",
        message=f"{units.bandwidth(best)} is all that {what} can carry "
        f"({units.bandwidth(capacity)} before packet overhead).",
        fix="the drive could use a faster link: see `iopath check-links`."
        if could_be_faster
        else "for more, add drives on links of their own.",
    )


def _links_in_words(volume: Volume, links: list[DeviceLink]) -> str:
    drives = volume.drives
    if len(drives) > 1:
        return f"the links of these {len(drives)} drives"
    if drives[0].sata_bytes_per_s == volume.link_bytes_per_s:
        return "this SATA port"
    link = next((link for link in links if link.address == drives[0].pci_address), None)
    if link and link.limited_by == link.judged_at:
        return f"this {link.current} slot"
    return "the uplink above this drive"


def _cgroup_limit(results: list[StorageResult], limit: IoLimit) -> Iterator[Finding]:
    for field, direction in _CAPS.items():
        if cap := getattr(limit, field):
            best = max((getattr(result, field) or 0 for result in results), default=0)
            is_reached = best >= _CAP_IS_REACHED_FRACTION * cap
            amount = units.iops(cap) if field.endswith("iops") else units.bandwidth(cap)
            yield Finding(
                id="storage.cgroup-limit",
                status="warn" if is_reached else "pass",
                subject=limit.device,
                message=f"this cgroup caps {direction} at {amount}"
                + (", and that cap is what was measured." if is_reached else "."),
                fix="raise the container's or the job's I/O limit, if training runs under it too.",
                advisory=not is_reached,
            )
