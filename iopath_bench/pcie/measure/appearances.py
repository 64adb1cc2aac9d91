"""One device from the several times that a text shows it."""

from msgspec.structs import asdict, replace

from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import Link

_IDENTITY = ("name", "class_code", "vendor_id", "device_id", "driver", "numa_node", "slot")
# A dead device outranks a sound one at its address, which may be another machine's.
_RANKS = {"not-shown": 0, "denied": 1, "all-ones": 4, "lost": 4}


def how_much_it_tells(device: PciDevice) -> int:
    return 2 if device.excerpt else _RANKS.get(device.unreadable or "", 3)


def fullest(appearances: list[PciDevice]) -> PciDevice:
    """Of those that show the link, the last is the most recent. The others fill its gaps."""
    if len(appearances) == 1:
        return appearances[0]
    chosen = max(reversed(appearances), key=how_much_it_tells)
    for other in appearances:
        known = asdict(other)
        gaps = {field: known[field] for field in _IDENTITY if getattr(chosen, field) in (None, "")}
        chosen = replace(chosen, **gaps)
    lower = [
        link
        for other in appearances
        for link in (other.current, other.listed_earlier_at)
        if link and chosen.current and link.falls_short_of(chosen.current)
    ]
    return replace(
        chosen,
        listed_earlier_at=min(lower, key=_lanes_then_speed, default=None),
        held_down_earlier=any(_was_held_down(other, chosen) for other in appearances),
    )


def _was_held_down(earlier: PciDevice, now: PciDevice) -> bool:
    if not (earlier.current and now.current and earlier.current.gts < now.current.gts):
        return earlier.held_down_earlier
    limits = [earlier.port_gts]
    if earlier.is_port:  # a GPU's own limits follow its power state
        limits += [earlier.target_gts, earlier.advertised.gts if earlier.advertised else None]
    return earlier.under_load or any(gts and gts < now.current.gts for gts in limits)


def _lanes_then_speed(link: Link) -> tuple[int, float]:
    return link.width, link.gts
