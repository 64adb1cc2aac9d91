"""Follows the links through a run: what they do under load, and how their error counts grow."""

import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.pcie.measure.live import LinkReader
from iopath_bench.pcie.record import GpuCopy, PciDevice, PciTree

# A GPU retrains each time it changes speed, so this counts only while the load is steady.
_ONLY_UNDER_LOAD = "recovery"
_WATCH_EVERY_S = 1


class LinkObserver:
    def __init__(self, copy: Path | None = None) -> None:
        self._reader = LinkReader(copy)
        self.first_seen = self._reader.tree()
        self._began_s = time.monotonic()
        self._devices = {device.address: device for device in self.first_seen.devices}
        self._readings: dict[str, list[tuple[float, PciDevice]]] = defaultdict(list)
        self._loaded: dict[str, PciDevice] = {}
        self._lapses: dict[str, PciDevice] = {}
        self._copies: list[GpuCopy] = []

    def local_cpus(self, address: str) -> list[int]:
        return self._reader.sysfs.local_cpus(address)

    def watch(self, seconds: float) -> None:
        """Keeps each link's worst moment: one that loses lanes may retrain and look well again."""
        deadline = time.monotonic() + seconds
        while (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(left_s, _WATCH_EVERY_S))
            for address, first in self._devices.items():
                if first.current and not first.is_port:
                    now = self._reader.again(first)
                    if _lanes(now) < _lanes(self._lapses.get(address, first)):
                        self._lapses[address] = now

    def read_under_load(self, address: str) -> None:
        if address in self._devices:
            reading = self._reader.again(self._devices[address])
            self._readings[address].append((time.monotonic(), reading))

    def add_copy(self, copy: GpuCopy, ended_at_s: float | None) -> None:
        self._copies.append(copy)
        if ended_at_s is not None:
            self.accept_readings(copy.address, until_s=ended_at_s)

    def accept_readings(self, address: str, until_s: float = float("inf")) -> None:
        """The last one counts, and not the best: a poor link can train down once it is busy."""
        readings = [reading for time_s, reading in self._readings[address] if time_s <= until_s]
        if readings:
            growth = _growth(readings[0], readings[-1])
            steady = {kind: rise for kind, rise in growth.items() if kind == _ONLY_UNDER_LOAD}
            self._loaded[address] = replace(readings[-1], under_load=True, error_growth=steady)

    def tree(self, *, count_errors: bool) -> PciTree:
        devices = [
            self._with_growth(device) if count_errors else self._loaded.get(address, device)
            for address, device in self._devices.items()
        ]
        return replace(
            self.first_seen,
            devices=devices,
            copies=tuple(self._copies),
            watched_s=round(time.monotonic() - self._began_s, 3) if count_errors else None,
        )

    def _with_growth(self, first: PciDevice) -> PciDevice:
        if first.current is None and first.error_counts is None:
            return first
        now, loaded = self._reader.again(first), self._loaded.get(first.address)
        growth = _growth(first, now)
        growth.pop(_ONLY_UNDER_LOAD, None)
        growth |= (loaded and loaded.error_growth) or {}
        latest = self._lapses.get(first.address) or (None if now.unreadable else loaded) or now
        return replace(latest, error_counts=now.error_counts, error_growth=growth or None)


def _lanes(device: PciDevice) -> int:
    return device.current.width if device.current else 0


def _growth(before: PciDevice, after: PciDevice) -> dict[str, int]:
    old, new = before.error_counts or {}, after.error_counts or {}
    return {kind: max(0, count - old[kind]) for kind, count in new.items() if kind in old}
