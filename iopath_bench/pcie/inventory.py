"""The GPUs, drives and NICs in a record, each counted once."""

from dataclasses import dataclass

from iopath_bench.core.record import Record
from iopath_bench.pcie.devices import NOUNS, VGA, is_integrated_graphics
from iopath_bench.pcie.record import DeviceLink, Kind, PciDevice
from iopath_bench.system.record.pci import NVIDIA

__all__ = ["NOUNS", "Part", "parts_of"]

_GONE = ("all-ones", "lost")


@dataclass(frozen=True)
class Part:
    device: PciDevice
    link: DeviceLink

    @property
    def pci_id(self) -> str | None:
        vendor, product = self.device.vendor_id, self.device.device_id
        return None if vendor is None or product is None else f"{vendor:04x}:{product:04x}"


def parts_of(record: Record, kind: Kind) -> list[Part]:
    """One that no longer answers on the bus is not there."""
    devices = {(one.host, one.address): one for one in record.pci.devices} if record.pci else {}
    first: dict[tuple[str | None, str], Part] = {}
    for link in record.links:
        device = devices.get((link.host, link.address))
        if device and link.kind == kind and link.essential and device.unreadable not in _GONE:
            is_a_slice = device.virtual_function and kind != "gpu"
            is_display = device.class_code == VGA and device.vendor_id != NVIDIA
            is_built_in = is_integrated_graphics(device) or (is_display and not link.judged_at)
            if not (is_a_slice or is_built_in):
                first.setdefault((link.host, link.judged_at or link.address), Part(device, link))
    return list(first.values())
