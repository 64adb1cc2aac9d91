"""Makes sense of link registers, and of which way a bridge's link leads, for every source."""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from iopath_bench.pcie.devices import BRIDGE
from iopath_bench.pcie.record import PciDevice, Role, Unreadable
from iopath_bench.system.record.pci import SPEEDS_GTS, WIDTHS, Link

_WIDTHS = (*WIDTHS, 32)  # hypervisors claim the last
_ALL_ONES_WIDTH = 63


class Register(NamedTuple):
    """A speed and a width as reported, either of which may be nonsense."""

    gts: float | None = None
    width: int | None = None

    @classmethod
    def parse(cls, speed: str | None, width: str | int | None) -> "Register":
        return cls(parse_speed(speed), None if width is None else int(width))

    @property
    def link(self) -> Link | None:
        return Link(self.gts, self.width) if self.gts and self.width in _WIDTHS else None


def parse_speed(text: str | None) -> float | None:
    """From `8 GT/s`, `8.0 GT/s PCIe` or `8GT/s`; `None` for `Unknown` and the like."""
    match = re.match(r"\s*(\d+(?:\.\d+)?)\s*GT/s", text or "", re.IGNORECASE)
    return float(match[1]) if match and float(match[1]) in SPEEDS_GTS else None


def why_unreadable(status: Register, capability: Register) -> Unreadable | None:
    """`None` where the link reads well, and where the device plainly has none."""
    if _ALL_ONES_WIDTH in (status.width, capability.width):
        return "all-ones"
    if status.width == 0:  # a virtual function has neither lanes nor a speed
        return "no-lanes" if status.gts and capability.link else None
    if status.width not in _WIDTHS or capability.width not in _WIDTHS:
        return "not-shown"
    return None if status.link and capability.link else "unknown-speed"


def with_roles(devices: dict[str, PciDevice]) -> list[PciDevice]:
    """From the top down, ports that lead down alternate with switches' uplinks."""
    known, children = dict(devices), defaultdict[str | None, list[PciDevice]](list)
    for device in devices.values():
        children[device.parent if device.parent in known else None].append(device)

    def role_of(bridge: PciDevice) -> Role:
        if parent := known.get(bridge.parent or ""):
            return "upstream-port" if parent.is_port else "downstream-port"
        # A guest can be given a switch with no root port above it. Its devices are then an even
        # number of levels down.
        level, depth = children[bridge.address], 1
        while level and not any(one.current and one.class_code != BRIDGE for one in level):
            level, depth = [child for one in level for child in children[one.address]], depth + 1
        return "upstream-port" if level and depth % 2 == 0 else "root-port"

    pending = list(children[None])
    while pending:
        device = pending.pop()
        if device.class_code == BRIDGE and device.role == "endpoint":
            known[device.address] = replace(device, role=role_of(device))
        pending += children[device.address]
    return list(known.values())
