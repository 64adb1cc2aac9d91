from typing import Annotated, Literal

from msgspec import Meta

from iopath_bench.core.settings import Fraction, Seconds, Table, Window
from iopath_bench.system.record.pci import normal_address


class LinkSettings(Table, frozen=True, kw_only=True):
    show_all: bool
    under_load: bool
    load: Window
    watch_s: Annotated[float, Meta(ge=0, le=86_400)]
    stall_timeout_s: Seconds
    warn_copy_fraction: Fraction
    tolerated_errors_per_s: Annotated[float, Meta(ge=0, le=1e9)]
    wired_lanes: dict[str, Literal[1, 2, 4, 8, 12, 16]]

    def __post_init__(self) -> None:
        for address in self.wired_lanes:
            if normal_address(address) is None:
                raise ValueError(f'"{address}" in wired_lanes is no PCI address like 0000:3b:00.0')
