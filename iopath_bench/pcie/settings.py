from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from iopath_bench.core.settings import Fraction, Option, Options, Seconds, Table, Window
from iopath_bench.system.record.pci import normal_address


class LinkSettings(Table, frozen=True):
    show_all: Annotated[bool, Option("Show every device.", flags=("--all",))] = False
    under_load: Annotated[
        bool, Option("Copy to each GPU, to tell an idle link from a stuck one.")
    ] = False
    load: Window = Window(0.6, 1.5)
    """How long to copy to each GPU."""
    watch_s: Annotated[
        float,
        Meta(ge=0, le=86_400),
        Option("Watch the error counters for this long, such as 60 or 5m.", "TIME", unset="0"),
    ] = 0.0
    stall_timeout_s: Seconds = 60.0
    """A GPU that is silent for this long has hung."""
    warn_copy_fraction: Fraction = 0.5
    """Of the link's bandwidth. Packet overhead alone takes 10 to 20%."""
    tolerated_errors_per_s: Annotated[float, Meta(ge=0, le=1e9)] = 1.0
    """Corrected ones. PCIe allows one bad bit in 10^12: 0.5/s at Gen5 x16."""
    wired_lanes: dict[str, Literal[1, 2, 4, 8, 12, 16]] = field(default_factory=dict)
    """Links with fewer lanes by design than both ends advertise, such as { "0000:03:00.0" = 4 }.
    They are judged as slot-limited, and as degraded only below that width."""

    def __post_init__(self) -> None:
        for address in self.wired_lanes:
            if normal_address(address) is None:
                raise ValueError(f'wired_lanes needs PCI addresses like 0000:3b:00.0: "{address}"')


class CheckLinksOptions(Options, frozen=True):
    """Does every GPU, drive and NIC have the link it should?"""

    tables = ("links",)
    positional = ("source",)

    source: Annotated[
        str | Path | None,
        Option(
            "Judge saved lspci -vv, nvidia-smi -q or dmesg text, of one host or many.",
            "FILE|-",
            flags=("--from",),
            names="file",
        ),
    ] = None
    sysfs: Annotated[
        str | Path | None, Option("Judge a saved or mounted copy of /sys.", "DIR", names="file")
    ] = None
