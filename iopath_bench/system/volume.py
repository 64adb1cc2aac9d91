"""From a path to its file system, and on to the block devices or the server under it."""

import re
from pathlib import Path

from iopath_bench.core import redaction
from iopath_bench.pcie.measure.sysfs import LIVE
from iopath_bench.system import attributes, udev
from iopath_bench.system.block_devices import BlockDevices
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.mounts import Mount, mount_of, read_mounts
from iopath_bench.system.record.volume import HugePages, IoLimit, Layer, Medium, Volume

_IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs", "hugetlbfs", "rootfs"}
_NETWORKED = {
    *("nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "afs", "ceph"),
    *("lustre", "gpfs", "beegfs", "wekafs", "panfs"),
}
_REMOTE_TRANSPORTS = {"iscsi", "nbd", "rbd", "nvme-tcp", "nvme-rdma", "nvme-fc"}


def read_volume(
    real_path: str,
    *,
    sysfs: Path = LIVE,
    proc: Path = Path("/proc/self"),
    cgroups: Cgroups | None = None,
) -> Volume | None:
    mounts = read_mounts(proc / "mountinfo")
    mount = mount_of(real_path, mounts)
    if mount is None:
        return None
    layers = _Resolver(sysfs, mounts).under_mount(mount)
    return Volume(
        path=real_path,
        mount_point=mount.point,
        filesystem=mount.filesystem,
        source=mount.source,
        options=redaction.mount_options(mount.options),
        medium=_medium(mount, layers),
        layers=layers,
        io_limits=_io_limits(layers, cgroups or Cgroups(proc)),
        read_ahead_bytes=_read_ahead_bytes(mount, layers, sysfs),
        huge_pages=read_huge_pages(sysfs),
    )


def _io_limits(layers: tuple[Layer, ...], cgroups: Cgroups) -> tuple[IoLimit, ...]:
    numbers = {layer.name: layer.number for top in layers for layer in top.walk() if layer.number}
    limits = {name: cgroups.io_limits(number) for name, number in numbers.items()}
    return tuple(IoLimit(device=name, **caps) for name, caps in limits.items() if caps)


def _read_ahead_bytes(mount: Mount, layers: tuple[Layer, ...], sysfs: Path) -> int | None:
    """The topmost setting is the one in force. Network and FUSE mounts each have their own."""
    kib = attributes.read_int(sysfs / "class/bdi" / mount.number / "read_ahead_kb")
    below = (layer.read_ahead_bytes for top in layers for layer in top.walk())
    return next((one for one in below if one is not None), None) if kib is None else kib * 1024


def read_huge_pages(sysfs: Path) -> HugePages:
    modes = attributes.read(sysfs / "kernel/mm/transparent_hugepage/enabled")
    chosen = re.search(r"\[(\w+)\]", modes or "")
    pools = [
        int(size[1]) * 1024 * (attributes.read_int(pool / "nr_hugepages") or 0)
        for pool in attributes.children(sysfs / "kernel/mm/hugepages")
        if (size := re.fullmatch(r"hugepages-(\d+)kB", pool.name))
    ]
    return HugePages(transparent=chosen and chosen[1], reserved_bytes=sum(pools) if pools else None)


def share_a_file_system(real_path: str, other_real_path: str) -> bool:
    mounts = read_mounts()
    one, other = mount_of(real_path, mounts), mount_of(other_real_path, mounts)
    return one is not None and other is not None and one.number == other.number


class _Resolver:
    def __init__(self, sysfs: Path, mounts: list[Mount]) -> None:
        self._sysfs = sysfs
        self._mounts = mounts
        models = udev.drive_models() if sysfs == LIVE else {}
        self._devices = BlockDevices(sysfs, self._under_file, models)
        self._trail: list[Mount] = []

    def under_mount(self, mount: Mount) -> tuple[Layer, ...]:
        # In a container, an overlay's or loop's path is the host's, and leads back to this mount.
        if mount in self._trail:
            return ()
        self._trail.append(mount)
        try:
            return self._layers(mount)
        finally:
            self._trail.pop()

    def _layers(self, mount: Mount) -> tuple[Layer, ...]:
        if mount.filesystem == "overlay":
            upper = mount.option("upperdir")
            below = self._under_file(upper) if upper else ()
            return (Layer(name="overlay", kind="overlay", detail=upper, below=below),)
        if mount.filesystem == "btrfs":
            return self._btrfs_devices(mount)
        device = self._devices.by_number(mount.number)
        return (device,) if device else ()

    def _under_file(self, path: str) -> tuple[Layer, ...]:
        mount = mount_of(path, self._mounts)
        if mount is not None and mount.filesystem in _IN_MEMORY:
            return (Layer(name=mount.filesystem, kind="memory"),)
        return self.under_mount(mount) if mount else ()

    def _btrfs_devices(self, mount: Mount) -> tuple[Layer, ...]:
        """Its device number is made up, and the mount names only one of its devices."""
        names = [Path(mount.source).resolve().name]
        for filesystem in attributes.children(self._sysfs / "fs/btrfs"):
            members = [member.name for member in attributes.children(filesystem / "devices")]
            names = members if names[0] in members else names
        return tuple(filter(None, map(self._devices.by_name, names)))


def _medium(mount: Mount, layers: tuple[Layer, ...]) -> Medium:
    if mount.filesystem in _IN_MEMORY:
        return "memory"
    if mount.filesystem in _NETWORKED:
        return "network"
    if mount.filesystem.partition(".")[0] == "fuse":
        return "fuse"
    ends = [layer for top in layers for layer in top.walk() if not layer.below]
    if ends and all(end.kind == "memory" for end in ends):
        return "memory"
    if any(end.transport in _REMOTE_TRANSPORTS for end in ends):
        return "network"
    return "local" if any(end.kind == "drive" for end in ends) else "unknown"
