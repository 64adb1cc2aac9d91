"""PCI addresses, and a link's speed and width."""

import re

from iopath_bench.core.structs import Frozen

NVIDIA = 0x10DE
WIDTHS = (1, 2, 4, 8, 12, 16)
ADDRESS = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[01][0-9a-fA-F]\.[0-7]"
_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])", re.IGNORECASE)
# GT/s, and the share of bits left after line coding: 8b/10b, 128b/130b, then 256-byte flits.
_GENERATIONS = (
    (2.5, 8 / 10),
    (5.0, 8 / 10),
    (8.0, 128 / 130),
    (16.0, 128 / 130),
    (32.0, 128 / 130),
    (64.0, 242 / 256),
    (128.0, 242 / 256),
)
SPEEDS_GTS = tuple(gts for gts, _ in _GENERATIONS)


def normal_address(text: str) -> str | None:
    """`0000:3b:00.0`, from any of the ways that tools write it."""
    match = _ADDRESS.fullmatch(text.strip())
    return f"{int(match[1] or '0', 16):04x}:{match[2].lower()}" if match else None


def speed_of(generation: int | None) -> float | None:
    return SPEEDS_GTS[generation - 1] if generation and generation <= len(SPEEDS_GTS) else None


def bus_order(address: str) -> tuple[int, str]:
    """A sort key: domains have four digits or more."""
    return len(address), address


class Link(Frozen, frozen=True):
    gts: float
    width: int

    def __post_init__(self) -> None:
        if self.gts not in SPEEDS_GTS or self.width < 1:
            raise ValueError(f"{self.gts} GT/s x{self.width} is not a PCIe link")

    def __str__(self) -> str:
        return f"Gen{self.generation} x{self.width}"

    @classmethod
    def parse(cls, text: str) -> "Link":
        """From `Gen4 x4`."""
        match = re.fullmatch(r"gen ?([1-7]) ?x(1|2|4|8|12|16)", text.strip().lower())
        if match is None:
            raise ValueError(f'"{text}" is not a link such as "Gen4 x4"')
        return cls(SPEEDS_GTS[int(match[1]) - 1], int(match[2]))

    @property
    def generation(self) -> int:
        return SPEEDS_GTS.index(self.gts) + 1

    @property
    def bytes_per_s(self) -> float:
        """One direction, before packet overhead."""
        return self.gts * 1e9 / 8 * dict(_GENERATIONS)[self.gts] * self.width

    def falls_short_of(self, other: "Link") -> bool:
        return self.gts < other.gts or self.width < other.width

    def limited_to(self, other: "Link") -> "Link":
        return Link(min(self.gts, other.gts), min(self.width, other.width))
