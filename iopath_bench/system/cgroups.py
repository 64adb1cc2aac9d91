"""The limits that cgroups put on a process, under v1, v2 or a mix of both."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from iopath_bench.system import attributes
from iopath_bench.system.mounts import Mount, read_mounts
from iopath_bench.system.record.volume import IoLimit

_NO_V1_MEMORY_LIMIT = 2**62
_IO_LIMITS = {
    "read_bytes_per_s": ("blkio.throttle.read_bps_device", "rbps"),
    "read_iops": ("blkio.throttle.read_iops_device", "riops"),
    "write_bytes_per_s": ("blkio.throttle.write_bps_device", "wbps"),
    "write_iops": ("blkio.throttle.write_iops_device", "wiops"),
}


class Cgroups:
    def __init__(self, proc: Path = attributes.OWN_PROC, *, pid: int | None = None) -> None:
        """With `pid`, that process's: through our own mounts, or failing those, through its own."""
        self._paths = self._own_paths = _read_paths(proc)
        self._mounts = [(Path("/"), mount) for mount in reversed(read_mounts(proc))]
        if pid:
            other = proc.parent / str(pid)
            self._paths = _read_paths(other)
            # The kernel gives its mounts' roots, like its cgroups, as our namespace sees them.
            self._mounts += [(other / "root", mount) for mount in reversed(read_mounts(other))]

    def folders(self, controller: str) -> list[Path]:
        """Its own cgroup, then each ancestor that can be seen."""
        # On a hybrid machine there is a v2 tree too, but a v1 controller holds its own limits.
        name = controller if controller in self._paths else ""
        if name not in self._paths:
            return []
        own = PurePosixPath(self._paths[name])
        mounts = [(root, mount) for root, mount in self._mounts if _holds(mount, name)]
        for root, mount in mounts:
            point = root / mount.point.lstrip("/")
            # A cgroup outside the reader's namespace has ".." in its path.
            inside = own.relative_to(mount.root) if own.is_relative_to(mount.root) else None
            if inside is not None and ".." not in inside.parts and os.access(point, os.X_OK):
                return [point / part for part in (inside, *inside.parents)]
        is_ours = self._paths[name] == self._own_paths.get(name)
        return [Path(mount.point) for _, mount in mounts[:1] if is_ours]

    def are_hidden(self) -> bool:
        """It is in another cgroup than ours, and that one's limits cannot be read from here."""
        return bool(self._paths) and self._paths != self._own_paths and not self.folders("cpu")

    def cpu_quota_cores(self) -> float | None:
        return min(filter(None, map(_quota_cores, self.folders("cpu"))), default=None)

    def throttled_s(self) -> float | None:
        """Time for which the tightest quota has held its cgroup back."""
        limited = [(cores, at) for at in self.folders("cpu") if (cores := _quota_cores(at))]
        counters = attributes.read_counters(min(limited)[1] / "cpu.stat") if limited else {}
        if "throttled_usec" in counters:
            return counters["throttled_usec"] / 1e6
        return counters["throttled_time"] / 1e9 if "throttled_time" in counters else None

    def io_limits(self, numbers: Mapping[str, str | None]) -> tuple[IoLimit, ...]:
        """Of those devices, by name and number, that have any."""
        limits = {name: self._io_limits(number) for name, number in numbers.items() if number}
        return tuple(IoLimit(device=name, **caps) for name, caps in limits.items() if caps)

    def _io_limits(self, number: str) -> dict[str, int]:
        """The tightest of each kind. Only v2's are inherited."""
        folders, tightest = self.folders("blkio"), {}
        v2 = "\n".join(attributes.read(folder / "io.max") or "" for folder in folders)
        for name, (v1_file, v2_key) in _IO_LIMITS.items():
            found = [attributes.read_counters(own / v1_file).get(number, 0) for own in folders[:1]]
            found += map(int, re.findall(rf"^{number} .*\b{v2_key}=(\d+)", v2, re.M))
            if any(found):
                tightest[name] = min(filter(None, found))
        return tightest

    def memory_limit_bytes(self) -> int | None:
        limits = (
            attributes.read_int(folder / name)
            for folder in self.folders("memory")
            for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        )
        return min(
            (limit for limit in limits if limit and limit < _NO_V1_MEMORY_LIMIT), default=None
        )


def _read_paths(proc: Path) -> dict[str, str]:
    """By v1 controller; "" is the v2 tree."""
    rows = (line.split(":", 2) for line in (attributes.read(proc / "cgroup") or "").splitlines())
    return {name: path for _, controllers, path in rows for name in controllers.split(",")}


def _holds(mount: Mount, controller: str) -> bool:
    if controller:
        return mount.filesystem == "cgroup" and controller in mount.options
    return mount.filesystem == "cgroup2"


def _quota_cores(folder: Path) -> float | None:
    quota, _, period = (attributes.read(folder / "cpu.max") or "").partition(" ")
    quota = quota or attributes.read(folder / "cpu.cfs_quota_us") or ""
    period = period or attributes.read(folder / "cpu.cfs_period_us") or ""
    return int(quota) / int(period) if quota.isdigit() and period.isdigit() else None
