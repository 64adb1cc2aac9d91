"""The verdict of `storage`, and what a profile expects of the storage besides."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from iopath_bench.audit.judge.devices import short_link
from iopath_bench.audit.judge.outcomes import Judged, against_floor
from iopath_bench.audit.settings import AuditSettings, Expectations, Floors
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.inventory import parts_of
from iopath_bench.storage.record import main_rates, rates_in_words
from iopath_bench.system.record.pci import Link
from iopath_bench.system.record.volume import Volume

PASSED_ON_A_SECOND_TRY = Finding(
    "storage.second-try",
    "warn",
    "storage",
    "it was too slow at first, and fast enough when it was measured again.",
    "look for other load on it, and audit again.",
)
_NOT_THE_DRIVES_SPEED = ("storage.in-memory", "storage.cached", "storage.beyond-link")
_SPEEDS: dict[str, tuple[str, Callable[[float], str]]] = {
    "read_bytes_per_s": ("sequential reads", units.bandwidth),
    "read_iops": ("random reads", units.iops),
    "write_bytes_per_s": ("writes", units.bandwidth),
}
_CHOOSE_ANOTHER = "give --scratch a folder on the storage that training will read."


def judge(record: Record, settings: AuditSettings, found: list[Finding]) -> Judged:
    volume = record.volume
    findings = [
        replace(one, status="fail") if one.id == "storage.raid-degraded" else one for one in found
    ]
    is_from_a_cache = any(one.id in _NOT_THE_DRIVES_SPEED for one in found)
    findings += _speeds(record, settings.expect.at_least, is_from_a_cache)
    findings += _layout(record, volume, settings.expect)
    where = f", on {volume.filesystem} at {volume.mount_point}" if volume else ""
    return Judged(f"{rates_in_words(record.storage) or 'no reads were timed'}{where}.", findings)


def _speeds(record: Record, floors: Floors, is_from_a_cache: bool) -> Iterator[Finding]:
    for name, value in main_rates(record.storage).items():
        (subject, say), floor = _SPEEDS[name], getattr(floors, name)
        if floor and subject == "writes" and not record.settings["storage"]["write"]:
            yield Finding(
                "storage.writes-unchecked",
                "unknown",
                subject,
                f"the expected {say(floor)} was not checked, as writes were switched off.",
                "allow them, or set write_bytes_per_s = 0 in a profile.",
            )
            continue
        # A cache only flatters, so a figure that falls short even so still counts.
        trusted = None if is_from_a_cache and value and value >= floor else value
        fix = "`iopath storage DIR` shows what lies under it, and what limits it."
        yield from against_floor("storage.below-floor", subject, trusted, floor, say, fix)


def _layout(record: Record, volume: Volume | None, expect: Expectations) -> Iterator[Finding]:
    if volume is None:
        if expect.filesystems or expect.storage_link:
            message = "what lies under it could not be read."
            yield Finding("storage.unseen", "unknown", "scratch", message)
        return
    if expect.filesystems and volume.filesystem not in map(str.lower, expect.filesystems):
        yield Finding(
            "storage.filesystem",
            "fail",
            volume.mount_point,
            f"it is {volume.filesystem}, and not {' or '.join(expect.filesystems)}.",
            _CHOOSE_ANOTHER,
        )
    if expect.storage_link:
        yield from _drive_links(record, volume, Link.parse(expect.storage_link))


def _drive_links(record: Record, volume: Volume, wanted: Link) -> Iterator[Finding]:
    parts = {part.link.address: part for part in parts_of(record, "nvme")}
    others = [drive.name for drive in volume.drives if drive.transport != "nvme"]
    if others or not volume.drives:
        is_hidden = not others and volume.medium in ("local", "unknown")
        where = f"it lies on {units.series(others)}" if others else "no drive is seen under it"
        yield Finding(
            "storage.not-nvme",
            "unknown" if is_hidden else "fail",
            volume.mount_point,
            f"{where}, where NVMe at {wanted} or better is expected.",
            _CHOOSE_ANOTHER,
        )
    for drive in (one for one in volume.drives if one.transport == "nvme"):
        part = parts.get(drive.pci_address or "")
        if part is None:
            message = f"{wanted} or better is expected, and its link cannot be seen from here."
            yield Finding("storage.slow-link", "unknown", drive.name, message)
        elif not part.link.carries(wanted):
            yield short_link("storage.slow-link", part, wanted)
