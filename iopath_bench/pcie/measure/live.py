"""This machine's links through a run: sysfs, with what udev, lspci and the GPUs' driver add."""

import os
import shutil
import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.pcie.devices import CONTROLLER_3D
from iopath_bench.pcie.measure.lspci import parse_lspci
from iopath_bench.pcie.measure.sysfs import Sysfs
from iopath_bench.pcie.record import PciDevice, PciTree
from iopath_bench.process.children import output_of
from iopath_bench.system import gpu, udev

_LSPCI_TIMEOUT_S = 10  # -vv reads each card's product data, and some cards never answer
# Its LnkCap wins: sysfs may give LnkCap2's speed, which firmware's limits do not lower.
_FROM_LSPCI = (
    *("role", "advertised", "supported_gts", "target_gts", "speed_changes_disabled"),
    *("payload_bytes", "acs_redirect"),
)
# A GPU retrains each time it changes speed, so this counts only while the load is steady.
_ONLY_UNDER_LOAD = "recovery"
_WATCH_EVERY_S = 1


class LinkObserver:
    """Reads the whole tree once, and then single devices again, cheaply."""

    def __init__(self, copy: Path | None = None) -> None:
        """With `copy`, it reads that copy of `/sys`, and nothing of this machine."""
        self.sysfs = Sysfs(copy) if copy else Sysfs()
        self.devices = {device.address: device for device in self.sysfs.devices()}
        """As they were first seen."""
        self._sources = ["sysfs"]
        if copy is None and any(device.advertised for device in self.devices.values()):
            names = udev.pci_names()
            self._add("udev", None if names is None else {at: {"name": names[at]} for at in names})
            self._add("lspci", _run_lspci() or None)
        cards = None if copy else gpu.cards()
        self._cards = {card.address: card for card in cards or () if card.address}
        for address, card in self._cards.items():
            self.devices[address] = _with_card(self.devices.get(address), card)
        self._sources += {card.vendor.library.lower() for card in self._cards.values()}
        self._began_s = time.monotonic()
        self._readings: dict[str, list[tuple[float, PciDevice]]] = defaultdict(list)
        self._loaded: dict[str, PciDevice] = {}
        self._narrowest: dict[str, PciDevice] = {}

    def _add(self, source: str, fields: dict[str, dict[str, object]] | None) -> None:
        if fields is not None:
            self._sources.append(source)
            for address in fields.keys() & self.devices.keys():
                self.devices[address] = replace(self.devices[address], **fields[address])

    def watch(self, seconds: float) -> None:
        """Keeps each link's worst moment: one that loses lanes may retrain and look well again."""
        deadline = time.monotonic() + seconds
        while (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(left_s, _WATCH_EVERY_S))
            for address, first in self.devices.items():
                if first.current and not first.is_port:
                    now = self._again(first)
                    if _lanes(now) < _lanes(self._narrowest.get(address, first)):
                        self._narrowest[address] = now

    def read_under_load(self, address: str) -> None:
        if address in self.devices:
            reading = self._again(self.devices[address])
            self._readings[address].append((time.monotonic(), reading))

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
            for address, device in self.devices.items()
        ]
        watched_s = round(time.monotonic() - self._began_s, 3) if count_errors else None
        return PciTree(devices=devices, sources=tuple(self._sources), watched_s=watched_s)

    def _with_growth(self, first: PciDevice) -> PciDevice:
        if first.current is None and first.error_counts is None:
            return first
        now, loaded = self._again(first), self._loaded.get(first.address)
        growth = _growth(first, now)
        growth.pop(_ONLY_UNDER_LOAD, None)
        growth |= (loaded and loaded.error_growth) or {}
        latest = self._narrowest.get(first.address) or (None if now.unreadable else loaded) or now
        return replace(latest, error_counts=now.error_counts, error_growth=growth or None)

    def _again(self, device: PciDevice) -> PciDevice:
        """The device with its link and its error counts as they are now."""
        now = self.sysfs.device(device.address) if device.address in self.sysfs else None
        if card := self._cards.get(device.address):
            now = _with_card(now, card)
        assert now is not None
        # The folder of a device that has left the bus is gone, and reads as having no link.
        has_left = device.current is not None and now.current is None
        unreadable = now.unreadable or ("all-ones" if has_left else None)
        return replace(
            device, current=now.current, unreadable=unreadable, error_counts=now.error_counts
        )


def _run_lspci() -> dict[str, dict[str, object]]:
    """Empty where it has nothing to add: without root, it cannot read the link registers."""
    program = shutil.which("lspci") or shutil.which("lspci", path="/usr/sbin:/sbin")
    if program is None or os.geteuid() != 0:
        return {}
    output = output_of([program, "-Dvvnn"], _LSPCI_TIMEOUT_S) or b""
    return {
        device.address: {field: getattr(device, field) for field in _FROM_LSPCI}
        for _, tree in parse_lspci(output.decode(errors="replace"))
        for device in tree.devices
        if device.advertised
    }


def _with_card(device: PciDevice | None, card: gpu.Card) -> PciDevice:
    link = card.link()
    device = device or PciDevice(  # a sandbox or WSL shows the GPU to its driver alone
        address=card.address or "",
        class_code=CONTROLLER_3D,
        vendor_id=card.vendor.pci_id,
        unreadable="not-shown",
        advertised=link.advertised,
    )
    device = replace(
        device,
        name=card.describe().name or device.name,
        supported_gts=device.supported_gts or link.supported_gts,
        error_counts=(device.error_counts or {}) | (link.error_counts or {}) or None,
    )
    if not (device.current or device.virtual_function) and link.current and link.advertised:
        return replace(device, unreadable=None, current=link.current, advertised=link.advertised)
    return device


def _lanes(device: PciDevice) -> int:
    return device.current.width if device.current else 0


def _growth(before: PciDevice, after: PciDevice) -> dict[str, int]:
    old, new = before.error_counts or {}, after.error_counts or {}
    return {kind: max(0, count - old[kind]) for kind, count in new.items() if kind in old}
