"""The devices whose link registers are not what they seem."""

import re

from iopath_bench.pcie import devices
from iopath_bench.pcie.devices import AMD, AMD_GRAPHICS, INTEL, QEMU, VIRTIO, is_essential, kind_of
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import NVIDIA, Link

_CHIPSET_STORAGE_CLASSES = (0x0101, 0x0104, devices.SATA)  # with IDE and RAID
_AMD_INNER_PORT_IDS = (0x1471, 0x14A1, 0x14C8, 0x1501)
_RECENT_AMD_ID_PREFIXES = (0x73, 0x74, 0x75)
_X570_UPLINK = (AMD, 0x57AD)
_GRACE_GPU_IDS = (0x2342, 0x2348, 0x2941, 0x31C2, 0x2E12)
_XIO3130 = (0x104C, 0x8232)  # the switch that QEMU emulates
_INVENTED_WIDTH = 32  # no hardware has it; QEMU's and VMware's ports claim it


def has_no_link(device: PciDevice) -> bool:
    if device.virtual_function or device.vendor_id == VIRTIO or _uses_chip_to_chip_link(device):
        return True
    # AMD's SATA controllers are part of the CPU or chipset, and report a link inside the die.
    if device.vendor_id == AMD and device.class_code in _CHIPSET_STORAGE_CLASSES:
        return True
    if device.unreadable == "no-lanes":  # true of parts on the die, but not of a card in a port
        return device.parent is None or not (is_essential(device) or device.role != "endpoint")
    if device.current is not None:
        return device.current.width == _INVENTED_WIDTH
    return device.unreadable is None


def _uses_chip_to_chip_link(device: PciDevice) -> bool:
    """Beside a Grace CPU, data moves over NVLink-C2C, and the PCIe link only carries control."""
    named = re.search(r"\b(GH200|GB200|GB300|GB10)\b", device.name)
    return device.vendor_id == NVIDIA and (device.device_id in _GRACE_GPU_IDS or bool(named))


def is_own_switch(gpu: PciDevice, inner: PciDevice, outer: PciDevice) -> bool:
    """AMD's and Intel's cards put the GPU behind a switch of their own, on an internal link."""
    if gpu.vendor_id != AMD_GRAPHICS:
        return gpu.vendor_id == inner.vendor_id == outer.vendor_id == INTEL
    # A chipset's ports have the CPU side's vendor id, and so do a few cards'.
    is_known = inner.device_id in _AMD_INNER_PORT_IDS or "Vega" in inner.name
    inner_fits = inner.vendor_id == AMD_GRAPHICS or (inner.vendor_id == AMD and is_known)
    return inner_fits and outer.vendor_id in (AMD_GRAPHICS, AMD)


def reports_an_inner_link(device: PciDevice) -> bool:
    """Whether this is such a GPU, going by its name or by the link that only Arc cards show."""
    if kind_of(device) != "gpu":
        return False
    if device.vendor_id == INTEL:
        return device.advertised == Link(2.5, 1)
    named = re.search("Navi|Vega [12]0|Instinct|Arcturus|Aldebaran", device.name)
    is_recent = (device.device_id or 0) >> 8 in _RECENT_AMD_ID_PREFIXES
    return device.vendor_id == AMD_GRAPHICS and (bool(named) or is_recent)


def lanes_by_design(device: PciDevice) -> int | None:
    """On AM4 boards the X570 chipset has four lanes, though both ends advertise eight."""
    by_id = (device.vendor_id, device.device_id) == _X570_UPLINK
    is_x570 = by_id or "Matisse Switch Upstream" in device.name
    return 4 if is_x570 and device.current and device.current.width <= 4 else None


def port_is_real(port: PciDevice, current: Link | None) -> bool:
    """A hypervisor's port claims what it likes, sometimes less than the link already runs at."""
    if port.advertised is None or port.advertised.width == _INVENTED_WIDTH:
        return False
    return current is None or not port.advertised.falls_short_of(current)


def has_a_partner(port: PciDevice) -> bool:
    """An empty port may show a width, but never trains above the first speed."""
    is_real = port.vendor_id != QEMU and port_is_real(port, port.current)
    return is_real and port.current is not None and port.current.generation > 1


def link_is_nominal(device: PciDevice, port: PciDevice | None) -> bool:
    """Tunnels and emulated devices show a fixed link that says nothing of their bandwidth."""
    if device.current is None or port is None:
        return False
    if device.current.gts == 2.5 and re.search("Thunderbolt|USB4", port.name):
        return True
    is_xio3130 = (device.vendor_id, device.device_id) == _XIO3130 or "XIO3130" in device.name
    return is_xio3130 and (port.vendor_id == QEMU or port.advertised is None)
