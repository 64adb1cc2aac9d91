"""Makes sense of link registers, in the same way for every source."""

import re
from dataclasses import dataclass

from iopath_bench.pcie.record import Unreadable
from iopath_bench.system.record.pci import SPEEDS_GTS, Link

_WIDTHS = (1, 2, 4, 8, 12, 16, 32)
_ALL_ONES_WIDTH = 63


@dataclass(frozen=True)
class Register:
    """A speed and a width as reported, either of which may be nonsense."""

    gts: float | None
    width: int | None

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
