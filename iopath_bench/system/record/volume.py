"""What lies under a path: its file system, and the block devices down to each drive."""

from collections.abc import Iterator
from typing import Literal

from iopath_bench.core.structs import Frozen

Medium = Literal["local", "memory", "network", "fuse", "unknown"]
LayerKind = Literal[
    "overlay", "partition", "lvm", "raid", "multipath", "crypt", "mapper", "loop", "memory", "drive"
]


class Layer(Frozen, frozen=True, kw_only=True):
    name: str
    kind: LayerKind
    detail: str | None = None
    """A drive's model, a RAID level, a volume's name, a loop device's file."""
    number: str | None = None
    """Major and minor, as cgroups name the device."""
    size_bytes: int | None = None
    read_ahead_bytes: int | None = None
    transport: str | None = None
    rotational: bool | None = None
    pci_address: str | None = None
    sata_bytes_per_s: float | None = None
    missing_drives: int | None = None
    is_cached: bool | None = None
    """For a loop device: whether it reads its file through the page cache."""
    below: tuple["Layer", ...] = ()

    def walk(self) -> Iterator["Layer"]:
        yield self
        for layer in self.below:
            yield from layer.walk()


class IoLimit(Frozen, frozen=True, kw_only=True):
    """The tightest that this process's cgroups put on one device. `None` is no limit."""

    device: str
    read_bytes_per_s: int | None = None
    read_iops: int | None = None
    write_bytes_per_s: int | None = None
    write_iops: int | None = None


class HugePages(Frozen, frozen=True, kw_only=True):
    transparent: str | None
    reserved_bytes: int | None
    """Set aside at boot, and so lost to the page cache."""


class Volume(Frozen, frozen=True, kw_only=True):
    path: str
    mount_point: str
    filesystem: str
    source: str
    options: list[str]
    medium: Medium
    layers: tuple[Layer, ...] = ()
    link_bytes_per_s: float | None = None
    """What the links to its drives carry together, before packet overhead."""
    io_limits: tuple[IoLimit, ...] = ()
    read_ahead_bytes: int | None = None
    huge_pages: HugePages | None = None

    def walk(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield from layer.walk()

    @property
    def drives(self) -> list[Layer]:
        """Each drive once, however many partitions or volumes lead to it."""
        return list({layer.name: layer for layer in self.walk() if layer.kind == "drive"}.values())
