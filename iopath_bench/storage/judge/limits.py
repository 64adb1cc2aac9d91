"""Sets the measured speed beside what could cap it: the links, and the cgroup's limits."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.volume import IoLimit, Volume

LINK_IS_FULL_FRACTION = 0.8  # packet overhead takes the rest
_BEYOND_LINK_FRACTION = 1.05
_CAP_IS_REACHED_FRACTION = 0.85


def limit_findings(
    results: list[StorageResult], volume: Volume, links: list[DeviceLink]
) -> Iterator[Finding]:
    best = max((result.read_bytes_per_s or 0 for result in results), default=0)
    if volume.link_bytes_per_s and best >= LINK_IS_FULL_FRACTION * volume.link_bytes_per_s:
        yield _full_link(best, volume, links)
    for limit in volume.io_limits:
        yield from _cgroup_limit(results, limit)
    for layer in volume.walk():
        if layer.missing_drives:
            message = f"the array lacks {units.count(layer.missing_drives, 'drive')}."
            fix = "see /proc/mdstat, replace the drive, and measure again after the rebuild."
            yield Finding("storage.raid-degraded", "warn", layer.name, message, fix)


def is_beyond_link(bytes_per_s: float, volume: Volume) -> bool:
    return bytes_per_s > _BEYOND_LINK_FRACTION * (volume.link_bytes_per_s or float("inf"))


def _full_link(bytes_per_s: float, volume: Volume, links: list[DeviceLink]) -> Finding:
    speed, capacity = units.bandwidth(bytes_per_s), units.bandwidth(volume.link_bytes_per_s or 0)
    what = _links_in_words(volume, links)
    if is_beyond_link(bytes_per_s, volume):
        message = (
            f"{speed} is more than the {capacity} of {what}: a cache served it, or the link is "
            "only emulated by a hypervisor. No estimate rests on it."
        )
        fix = "measure with a larger file: --profile thorough."
        return Finding("storage.beyond-link", "warn", "reads", message, fix)
    message = f"{speed} is all that {what} can carry ({capacity} before packet overhead)."
    if any(link.status in ("warn", "fail") for link in links):
        fix = "the drive could use a faster link: see `iopath check-links`."
        return Finding("storage.link-limited", "warn", "reads", message, fix)
    fix = "for more, add drives on links of their own."
    return Finding("storage.link-limited", "pass", "reads", message, fix)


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
    fix = "raise the container's or the job's I/O limit, if training runs under it too."
    for field in ("read_bytes_per_s", "read_iops", "write_bytes_per_s", "write_iops"):
        if cap := getattr(limit, field):
            amount = units.iops(cap) if field.endswith("iops") else units.bandwidth(cap)
            message = f"this cgroup caps {field.partition('_')[0]}s at {amount}"
            if any((getattr(one, field) or 0) >= _CAP_IS_REACHED_FRACTION * cap for one in results):
                message += ", and that cap is what was measured."
                yield Finding("storage.cgroup-limit", "warn", limit.device, message, fix)
            else:
                yield note("storage.cgroup-limit", limit.device, f"{message}.", fix)
