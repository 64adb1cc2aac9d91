"""A reader yields a device each time that a text shows it. Here those sightings become one."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from iopath_bench.pcie.devices import CONTROLLER_3D
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import NVIDIA

# What people and grep leave where they take lines out.
SNIP = re.compile(r"\n[ \t]*+(?:[\[(<]? ?(?:\.\.\.+|…|snip\w*) ?[\])>]?|--)[ \t]*+(?=\n|\Z)", re.I)
_IDENTITY = ("name", "class_code", "vendor_id", "device_id", "driver", "numa_node", "slot")
# A dead device outranks a sound one at its address, which may be another machine's.
_RANKS = {"not-shown": 0, "denied": 1, "all-ones": 4, "lost": 4}
_EXCERPT_RANK, _WHOLE_RANK = 2, 3


def lost_gpu(address: str) -> PciDevice:
    return PciDevice(address=address, class_code=CONTROLLER_3D, vendor_id=NVIDIA, unreadable="lost")


def merged(sightings: Iterable[PciDevice]) -> dict[str, PciDevice]:
    by_address: dict[str, list[PciDevice]] = {}
    for device in sightings:
        by_address.setdefault(device.address, []).append(device)
    return {address: fullest(*seen) for address, seen in by_address.items()}


def fullest(*seen: PciDevice) -> PciDevice:
    """Of those that tell the most, the last is the most recent. The others fill its gaps."""
    if len(seen) == 1:
        return seen[0]
    chosen = max(reversed(seen), key=how_much_it_tells)
    for other in seen:
        gaps = [field for field in _IDENTITY if getattr(chosen, field) in (None, "")]
        chosen = replace(chosen, **{field: getattr(other, field) for field in gaps})
    links = [link for other in seen for link in (other.current, other.listed_earlier_at) if link]
    lower = [link for link in links if chosen.current and link.falls_short_of(chosen.current)]
    return replace(
        chosen,
        listed_earlier_at=min(lower, key=lambda link: (link.width, link.gts), default=None),
        held_down_earlier=any(_was_held_down(other, chosen) for other in seen),
    )


def how_much_it_tells(device: PciDevice) -> int:
    return _EXCERPT_RANK if device.excerpt else _RANKS.get(device.unreadable or "", _WHOLE_RANK)


def _was_held_down(earlier: PciDevice, now: PciDevice) -> bool:
    if not (earlier.current and now.current and earlier.current.gts < now.current.gts):
        return earlier.held_down_earlier
    limits = [earlier.port_gts]
    if earlier.is_port:  # a GPU's own limits follow its power state
        limits += [earlier.target_gts, earlier.advertised.gts if earlier.advertised else None]
    return earlier.under_load or any(gts and gts < now.current.gts for gts in limits)
