"""The limits that cgroups put on a process, under v1, v2 or a mix of both."""

import os
import re
from pathlib import Path, PurePosixPath

from iopath_bench.system import attributes
from iopath_bench.system.mounts import Mount, read_mounts

_NO_V1_MEMORY_LIMIT = 2**62
_IO_LIMITS = {
    "read_bytes_per_s": ("blkio.throttle.read_bps_device", "rbps"),
    "read_iops": ("blkio.throttle.read_iops_device", "riops"),
    "write_bytes_per_s": ("blkio.throttle.write_bps_device", "wbps"),
    "write_iops": ("blkio.throttle.write_iops_device", "wiops"),
}


class Cgroups:
    def __init__(self, proc: Path = Path("/proc/self"), *, pid: int | None = None) -> None:
        """With `pid`, that process's: through our own mounts, or failing those, through its own."""
        self._paths = self._own_paths = _read_paths(proc)
        self._mounts = [(Path("/"), mount) for mount in reversed(read_mounts(proc / "mountinfo"))]
        if pid:
            other = proc.parent / str(pid)
            self._paths = _read_paths(other)
            # The kernel gives its mounts' roots, like its cgroups, as our namespace sees them.
            its_mounts = reversed(read_mounts(other / "mountinfo"))
            self._mounts += [(other / "root", mount) for mount in its_mounts]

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

    def io_limits(self, device_number: str) -> dict[str, int]:
        """The tightest of each kind, by the record's names. Only v2's are inherited."""
        folders = self.folders("blkio")
        found = [
            (name, attributes.read_counters(folder / v1_file).get(device_number))
            for folder in folders[:1]
            for name, (v1_file, _) in _IO_LIMITS.items()
        ]
        for folder in folders:
            row = re.search(
                rf"^{device_number} (.*)", attributes.read(folder / "io.max") or "", re.M
            )
            values = dict(re.findall(r"(\w+)=(\d+)", row[1] if row else ""))
            found += [(name, int(values.get(key, 0))) for name, (_, key) in _IO_LIMITS.items()]
        in_force = sorted(((limit, name) for name, limit in found if limit), reverse=True)
        return {name: limit for limit, name in in_force}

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
