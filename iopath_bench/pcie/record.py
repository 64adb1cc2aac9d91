"""The PCI tree as it was read, from whichever source, and the verdict on each link."""

from typing import Literal

from iopath_bench.core.findings import Status
from iopath_bench.core.structs import Frozen
from iopath_bench.system.record.gpu import Xid
from iopath_bench.system.record.pci import Link

Kind = Literal["gpu", "nvme", "nic", "other"]
Verdict = Literal[
    "no-link", "unknown", "degraded", "upstream-limited", "slot-limited", "idle", "ok"
]
Role = Literal["endpoint", "root-port", "upstream-port", "downstream-port"]
Unreadable = Literal[
    "denied", "all-ones", "lost", "asleep", "no-lanes", "unknown-speed", "not-shown"
]

CAPTURE_COMMAND = "sudo lspci -Dvvnn"


class Excerpt(Frozen, frozen=True, kw_only=True):
    """Part of a link's figures, as grep or a cut left them."""

    lacks: tuple[str, ...]
    shows: str | None = None


class PciDevice(Frozen, frozen=True, kw_only=True):
    """One function. With neither `current` nor `unreadable`, it has no link of its own."""

    address: str
    host: str | None = None
    """Where a saved text names it."""
    parent: str | None = None
    name: str = ""
    kernel_names: tuple[str, ...] = ()
    """Such as `nvme0` or `eth2`."""
    class_code: int | None = None
    """Base class and subclass, such as 0x0302."""
    vendor_id: int | None = None
    device_id: int | None = None
    driver: str | None = None
    role: Role = "endpoint"
    virtual_function: bool = False
    numa_node: int | None = None
    slot: str | None = None

    unreadable: Unreadable | None = None
    excerpt: Excerpt | None = None
    current: Link | None = None
    advertised: Link | None = None
    """LnkCap, which some cards lower to match their slot."""
    supported_gts: float | None = None
    """The top of LnkCap2."""
    port_gts: float | None = None
    """The slot's top speed, where nvidia-smi gives it as lower than the card's."""
    target_gts: float | None = None
    speed_changes_disabled: bool | None = None
    under_load: bool = False
    listed_earlier_at: Link | None = None
    """Where an earlier listing in the same text showed fewer lanes or a lower speed."""
    held_down_earlier: bool = False
    """That lower speed was under load, or its port's limit, and so was not idling."""
    boot_bottleneck: str | None = None
    """From the kernel's log: the port, anywhere above, whose link was `current` at boot."""

    payload_bytes: int | None = None
    acs_redirect: bool | None = None
    error_counts: dict[str, int] | None = None
    """Since boot: AER's `correctable`, `non-fatal` and `fatal`; NVML's `replay` and `recovery`."""
    error_growth: dict[str, int] | None = None
    """How much each rose during this run."""

    @property
    def is_port(self) -> bool:
        """Whether its link leads down, away from the CPU."""
        return self.role in ("root-port", "downstream-port")


class GpuCopy(Frozen, frozen=True, kw_only=True):
    """Copies from pinned memory to one GPU, while the others rest."""

    address: str
    bytes_per_s: float | None = None
    error: str | None = None


class PciTree(Frozen, frozen=True, kw_only=True):
    devices: list[PciDevice]
    sources: tuple[str, ...] = ()
    """`sysfs`, `udev`, `lspci`, `nvidia-smi`, `kernel-log`, or a GPU library such as `nvml`."""
    cut_off: bool = False
    lacks_buses: bool = False
    """The text was filtered, and no longer says which device sits under which bridge."""
    missing_gpus: int = 0
    """How many more nvidia-smi counts than the text shows."""
    watched_s: float | None = None
    """The time over which `error_growth` was counted."""
    copies: tuple[GpuCopy, ...] = ()


class SavedHost(Frozen, frozen=True, kw_only=True):
    """What a saved text says of one machine."""

    name: str | None
    tree: PciTree
    errors: tuple[Xid, ...]
    earlier_errors: tuple[Xid, ...]
    """Those that a bug report's log of the current boot lacks."""
    is_one_machine: bool
    """For sure, so that a device which is listed twice was read twice."""


class DeviceLink(Frozen, frozen=True, kw_only=True):
    address: str
    """`#0`, `#1` and so on, where a saved text gives none."""
    host: str | None = None
    """Where a saved text names it."""
    name: str
    kind: Kind
    essential: bool
    """A GPU, a drive or its controller, or a fast NIC. Only these set the record's status."""
    verdict: Verdict
    status: Status | None = None
    current: Link | None = None
    capable: Link | None = None
    judged_at: str | None = None
    """Whose registers gave the link: function 0, or the upstream port of a card's own switch."""
    behind: str | None = None
    """The upstream port of the nearest switch above."""
    port: str | None = None
    port_capable: Link | None = None
    path_bytes_per_s: float | None = None
    limited_by: str | None = None
    """The device at the lower end of the hop that sets `path_bytes_per_s`."""
    measured_bytes_per_s: float | None = None
    measured_fraction: float | None = None
    """The measured copy, as a share of `path_bytes_per_s`."""
    oversubscription: float | None = None
    """For a switch: what the GPUs, drives and NICs below could ask of its uplink, as a multiple."""

    def carries(self, link: Link) -> bool:
        """Whether its whole path is known to be as fast as that link."""
        return (self.path_bytes_per_s or 0) >= round(link.bytes_per_s)


def one_for_each_link(links: list[DeviceLink]) -> list[DeviceLink]:
    """Of the functions that share a link, the one that matters stands for all."""
    chosen: dict[tuple[str | None, str], DeviceLink] = {}
    for link in sorted(links, key=lambda link: not link.essential):
        if link.judged_at:
            chosen.setdefault((link.host, link.judged_at), link)
    return list(chosen.values())
