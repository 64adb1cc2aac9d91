"""From a path to its file system, and on to the block devices or the server under it."""

import re
from pathlib import Path

from iopath_bench.core import redaction
from iopath_bench.system import attributes
from iopath_bench.system.block_devices import IN_MEMORY, BlockDevices
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.mounts import Mount, mount_of, read_mounts
from iopath_bench.system.record.volume import HugePages, Layer, Medium, Volume

_NETWORKED = {
    *("nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "afs", "ceph"),
    *("lustre", "gpfs", "beegfs", "wekafs", "panfs"),
}
_REMOTE_TRANSPORTS = {"iscsi", "nbd", "rbd", "nvme-tcp", "nvme-rdma", "nvme-fc"}


def read_volume(
    real_path: str,
    *,
    sysfs: Path = attributes.SYSFS,
    proc: Path = attributes.OWN_PROC,
    cgroups: Cgroups | None = None,
) -> Volume | None:
    mounts = read_mounts(proc)
    mount = mount_of(real_path, mounts)
    if mount is None:
        return None
    layers = BlockDevices(sysfs, mounts).under(mount)
    numbers = {layer.name: layer.number for top in layers for layer in top.walk()}
    return Volume(
        path=real_path,
        mount_point=mount.point,
        filesystem=mount.filesystem,
        source=mount.source,
        options=redaction.mount_options(mount.options),
        medium=_medium(mount, layers),
        layers=layers,
        io_limits=(cgroups or Cgroups(proc)).io_limits(numbers),
        read_ahead_bytes=_read_ahead_bytes(mount, layers, sysfs),
        huge_pages=read_huge_pages(sysfs),
    )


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


def _medium(mount: Mount, layers: tuple[Layer, ...]) -> Medium:
    if mount.filesystem in IN_MEMORY:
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
