"""The block devices under a mount, down to each drive, from sysfs."""

import re
from collections.abc import Iterable
from pathlib import Path

from iopath_bench.system import attributes, udev
from iopath_bench.system.mounts import Mount, mount_of
from iopath_bench.system.record.pci import normal_address
from iopath_bench.system.record.volume import Layer, LayerKind

IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs", "hugetlbfs", "rootfs"}
_SECTOR_BYTES = 512  # whatever the drive's own block size
_MAPPER_KINDS: dict[str, LayerKind] = {"LVM": "lvm", "mpath": "multipath", "CRYPT": "crypt"}
_TRANSPORTS = (("/ata", "sata"), ("/usb", "usb"), ("/virtio", "virtio"), ("/session", "iscsi"))
_NETWORK_NAMES = ("nbd", "rbd")


class BlockDevices:
    def __init__(self, sysfs: Path, mounts: list[Mount]) -> None:
        self._sysfs, self._mounts = sysfs, mounts
        self._models = udev.drive_models() if sysfs == attributes.SYSFS else {}
        self._trail: list[Mount] = []

    def under(self, mount: Mount) -> tuple[Layer, ...]:
        # In a container, an overlay's or loop's path is the host's, and leads back to this mount.
        if mount in self._trail:
            return ()
        self._trail.append(mount)
        layers = self._top_layers(mount)
        self._trail.pop()
        return layers

    def _top_layers(self, mount: Mount) -> tuple[Layer, ...]:
        if mount.filesystem == "overlay":
            upper = mount.option("upperdir")
            below = self._under_file(upper) if upper else ()
            return (Layer(name="overlay", kind="overlay", detail=upper, below=below),)
        if mount.filesystem != "btrfs":
            return self._devices([self._sysfs / "dev/block" / mount.number])
        # Its device number is synthetic, and the mount names only one of its devices.
        name = Path(mount.source).resolve().name
        member = next(self._sysfs.glob(f"fs/btrfs/*/devices/{name}"), None) if name else None
        names = [one.name for one in attributes.children(member.parent)] if member else [name]
        return self._devices(self._sysfs / "class/block" / name for name in names)

    def _under_file(self, path: str) -> tuple[Layer, ...]:
        mount = mount_of(path, self._mounts)
        if mount and mount.filesystem in IN_MEMORY:
            return (Layer(name=mount.filesystem, kind="memory"),)
        return self.under(mount) if mount else ()

    def _devices(self, links: Iterable[Path]) -> tuple[Layer, ...]:
        return tuple(self._layer(link.resolve()) for link in links if link.exists())

    def _layer(self, folder: Path) -> Layer:
        kind, detail, below = self._classify(folder)
        is_drive = kind == "drive"
        sectors = attributes.read_int(folder / "size")
        read_ahead_kib = attributes.read_int(folder / "queue/read_ahead_kb")
        transport = _transport(folder) if is_drive else None
        # Virtual disks claim to spin whatever lies behind them.
        spins = attributes.read_int(folder / "queue/rotational") if transport != "virtio" else None
        return Layer(
            name=folder.name,
            kind=kind,
            detail=detail,
            number=attributes.read(folder / "dev"),
            size_bytes=None if sectors is None else sectors * _SECTOR_BYTES,
            read_ahead_bytes=None if read_ahead_kib is None else read_ahead_kib * 1024,
            transport=transport,
            rotational=bool(spins) if is_drive and spins is not None else None,
            pci_address=_pci_address(folder) if is_drive else None,
            sata_bytes_per_s=_sata_bytes_per_s(folder) if transport == "sata" else None,
            missing_drives=attributes.read_int(folder / "md/degraded"),
            is_cached=attributes.read_int(folder / "loop/dio") == 0 if kind == "loop" else None,
            below=below,
        )

    def _classify(self, folder: Path) -> tuple[LayerKind, str | None, tuple[Layer, ...]]:
        if (folder / "partition").exists():
            return "partition", None, (self._layer(folder.parent),)
        if backing_file := attributes.read(folder / "loop/backing_file"):
            return "loop", backing_file, self._under_file(backing_file)
        if folder.name.startswith(("ram", "zram")):
            return "memory", None, ()
        below = self._devices(attributes.children(folder / "slaves"))
        if level := attributes.read(folder / "md/level"):
            return "raid", level, below
        if (folder / "dm").is_dir() or below:
            owner = (attributes.read(folder / "dm/uuid") or "").partition("-")[0]
            return _MAPPER_KINDS.get(owner, "mapper"), attributes.read(folder / "dm/name"), below
        if folder.parent.name.startswith("nvme-subsys"):
            return "multipath", None, _nvme_paths(folder)
        model = self._models.get(folder.name) or attributes.read(folder / "device/model")
        return "drive", model, ()


def _nvme_paths(head: Path) -> tuple[Layer, ...]:
    """Native multipath hides the drive: its head has no PCI parent, but its controllers do."""
    return tuple(
        Layer(
            name=controller.name,
            kind="drive",
            detail=attributes.read(controller / "model"),
            transport=_nvme_transport(controller),
            pci_address=_pci_address(controller.resolve()),
        )
        for controller in attributes.children(head.parent)
        if re.fullmatch(r"nvme\d+", controller.name)
    )


def _pci_address(folder: Path) -> str | None:
    return next(filter(None, map(normal_address, reversed(folder.parts))), None)


def _transport(folder: Path) -> str | None:
    if folder.name.startswith("nvme"):
        return _nvme_transport(folder.parent)
    if folder.name.startswith(_NETWORK_NAMES):
        return folder.name[:3]
    place = str(folder).rpartition("/devices")[2]
    return next((name for marker, name in _TRANSPORTS if marker in place), None)


def _nvme_transport(controller: Path) -> str:
    fabric = attributes.read(controller / "transport")
    return "nvme" if fabric in (None, "pcie") else f"nvme-{fabric}"


def _sata_bytes_per_s(folder: Path) -> float | None:
    port = next((parent for parent in folder.parents if re.fullmatch(r"ata\d+", parent.name)), None)
    for path in port.glob("link*/ata_link/link*/sata_spd") if port else ():
        if match := re.match(r"([\d.]+) Gbps", attributes.read(path) or ""):
            return float(match[1]) * 1e9 / 10  # ten bits on the wire for each byte
    return None
