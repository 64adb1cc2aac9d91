"""This machine's PCI tree: sysfs, with what udev, lspci and the GPUs' driver can add to it."""

import os
import shutil
import subprocess
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core.errors import InputError
from iopath_bench.pcie.measure.lspci import parse_lspci
from iopath_bench.pcie.measure.sysfs import Sysfs
from iopath_bench.pcie.record import PciDevice, PciTree
from iopath_bench.process.children import child
from iopath_bench.system import gpu, udev

_LSPCI_TIMEOUT_S = 10  # -vv reads each card's product data, and some cards never answer
_3D_CONTROLLER_CLASS = 0x0302
_ONLY_IN_LSPCI = (
    *("supported_gts", "target_gts", "speed_changes_disabled"),
    *("payload_bytes", "acs_redirect"),
)


class LinkReader:
    """Reads the whole tree once, and then single devices again, cheaply, as a run goes on."""

    def __init__(self, copy: Path | None = None) -> None:
        """With `copy`, it reads that copy of `/sys`, and nothing of this machine."""
        self.sysfs = Sysfs(copy) if copy else Sysfs()
        self._is_live = copy is None
        cards = gpu.cards() if self._is_live else None
        self._cards = {card.address: card for card in cards or () if card.address}

    def tree(self) -> PciTree:
        devices = {device.address: device for device in self.sysfs.devices()}
        sources = ["sysfs"]
        if self._is_live and any(device.advertised for device in devices.values()):
            if (names := udev.pci_names()) is not None:
                sources.append("udev")
                for address in names.keys() & devices.keys():
                    devices[address] = replace(devices[address], name=names[address])
            if details := _run_lspci():
                sources.append("lspci")
                for address in details.keys() & devices.keys():
                    devices[address] = _with_lspci(devices[address], details[address])
        for address, card in self._cards.items():
            devices[address] = _with_card(devices.get(address), card)
        sources += {card.vendor.library.lower() for card in self._cards.values()}
        return PciTree(devices=list(devices.values()), sources=tuple(sources))

    def again(self, device: PciDevice) -> PciDevice:
        """The device with its link and its error counts as they are now."""
        now = self.sysfs.device(device.address) if device.address in self.sysfs else None
        if card := self._cards.get(device.address):
            now = _with_card(now, card)
        if now is None:
            return device
        # The folder of a device that has left the bus is gone, and reads as having no link.
        has_left = device.current is not None and now.current is None
        return replace(
            device,
            current=now.current,
            unreadable=now.unreadable or ("all-ones" if has_left else None),
            error_counts=now.error_counts,
        )


def _run_lspci() -> dict[str, PciDevice]:
    """Empty where it has nothing to add: without root, it cannot read the link registers."""
    program = shutil.which("lspci") or shutil.which("lspci", path="/usr/sbin:/sbin")
    if program is None or os.geteuid() != 0:
        return {}
    with child([program, "-Dvvnn"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            output, _ = process.communicate(timeout=_LSPCI_TIMEOUT_S)
            tree = parse_lspci(output.decode(errors="replace"), "lspci")
        except (subprocess.TimeoutExpired, InputError):
            return {}
    return {device.address: device for device in tree.devices if device.advertised}


def _with_lspci(device: PciDevice, detailed: PciDevice) -> PciDevice:
    """Its LnkCap wins: sysfs may give LnkCap2's speed, which firmware's limits do not lower."""
    added = {field: getattr(detailed, field) for field in _ONLY_IN_LSPCI}
    return replace(device, role=detailed.role, advertised=detailed.advertised, **added)


def _with_card(device: PciDevice | None, card: gpu.Card) -> PciDevice:
    link = card.link()
    device = device or PciDevice(  # a sandbox or WSL shows the GPU to its driver alone
        address=card.address or "",
        class_code=_3D_CONTROLLER_CLASS,
        vendor_id=card.vendor.pci_id,
        unreadable="not-shown",
        advertised=link.advertised,
    )
    device = replace(
        device,
        name=card.name() or device.name,
        supported_gts=device.supported_gts or link.supported_gts,
        error_counts=(device.error_counts or {}) | (link.error_counts or {}) or None,
    )
    if not (device.current or device.virtual_function) and link.current and link.advertised:
        return replace(device, unreadable=None, current=link.current, advertised=link.advertised)
    return device
