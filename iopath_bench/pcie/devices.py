"""What a PCI device is, by its class and its vendor."""

import re
from functools import cache

from iopath_bench.pcie.record import Kind, PciDevice
from iopath_bench.system.gpu import all_vendors
from iopath_bench.system.record.pci import NVIDIA

AMD_GRAPHICS, AMD, INTEL, MICROSOFT, VIRTIO, QEMU = 0x1002, 0x1022, 0x8086, 0x1414, 0x1AF4, 0x1B36
BROADCOM_LSI, _HABANA, _HUAWEI = 0x1000, 0x1DA3, 0x19E5
# Base class and subclass.
SATA, NVME, OTHER_STORAGE, ETHERNET = 0x0106, 0x0108, 0x0180, 0x0200
VGA, CONTROLLER_3D, OTHER_DISPLAY, ACCELERATOR = 0x0300, 0x0302, 0x0380, 0x1200
HOST_BRIDGE, BRIDGE, OTHER_BRIDGE, INFINIBAND = 0x0600, 0x0604, 0x0680, 0x0C06
DISPLAYS = (VGA, CONTROLLER_3D, OTHER_DISPLAY)
_STORAGE_BASE, _NETWORK_BASE = 0x01, 0x02

NOUNS: dict[Kind, str] = {"gpu": "GPU", "nvme": "NVMe drive", "nic": "fast NIC"}
_FAST_NIC_WIDTH = 4
_BROADCOM_SWITCH_ENDPOINTS = (0x00B2, 0x02B0, 0x02B1, 0x02B2)
# The high byte of a discrete card's device id, by pci.ids. A CPU's own graphics has another.
_DISCRETE_FAMILIES = {AMD_GRAPHICS: range(0x66, 0x76), INTEL: (0x0B, 0x49, 0x4F, 0x56, 0xE2)}


def kind_of(device: PciDevice) -> Kind:
    code = device.class_code or 0
    # These classes also hold a CPU's own NPU, and the virtual adapter of WSL.
    may_be_a_card = device.vendor_id not in (AMD, INTEL, MICROSOFT)
    if _is_graphics(device) or (code in (CONTROLLER_3D, ACCELERATOR) and may_be_a_card):
        return "gpu"
    says_nvme = device.driver == "nvme" or "NVMe" in device.name
    if code == NVME or (code == OTHER_STORAGE and says_nvme):  # as Apple's drives do
        return "nvme"
    return "nic" if code >> 8 == _NETWORK_BASE or code == INFINIBAND else "other"


def _is_graphics(device: PciDevice) -> bool:
    """Management controllers and hypervisors have display devices too, from other vendors."""
    return device.class_code in DISPLAYS and device.vendor_id in _gpu_vendor_ids()


@cache
def _gpu_vendor_ids() -> set[int]:
    """Each vendor that has a module, and those whose cards are known without one."""
    return {AMD_GRAPHICS, INTEL, *(vendor.pci_id for vendor in all_vendors())}


def is_training_gpu(device: PciDevice) -> bool:
    """Not a CPU's graphics or NPU, a management controller, an FPGA, or WSL's virtual adapter."""
    if device.class_code == ACCELERATOR:  # Intel's are NPUs
        return device.vendor_id in {*_gpu_vendor_ids(), _HABANA, _HUAWEI} - {INTEL}
    return _is_graphics(device) and not is_integrated_graphics(device)


def is_integrated_graphics(device: PciDevice) -> bool:
    families = _DISCRETE_FAMILIES.get(device.vendor_id or 0)
    if families is None or device.device_id is None or device.class_code not in DISPLAYS:
        return False
    return device.device_id >> 8 not in families


def is_nvswitch(device: PciDevice) -> bool:
    return (device.vendor_id, device.class_code) == (NVIDIA, OTHER_BRIDGE)


def holds_data(device: PciDevice) -> bool:
    """A drive, or a controller of drives."""
    # Broadcom's switches show their management port and empty bays as storage controllers.
    by_id = device.vendor_id == BROADCOM_LSI and device.device_id in _BROADCOM_SWITCH_ENDPOINTS
    is_part_of_a_switch = by_id or re.search("Switch management|Placeholder", device.name)
    return (device.class_code or 0) >> 8 == _STORAGE_BASE and not is_part_of_a_switch


def is_unidentified(device: PciDevice) -> bool:
    """Saved text can give a link without the line that says whose it is."""
    return device.class_code is None and not device.name


def is_essential(device: PciDevice) -> bool:
    if kind_of(device) != "nic":
        return kind_of(device) == "gpu" or holds_data(device) or is_unidentified(device)
    if device.advertised is None and device.unreadable in ("all-ones", "unknown-speed"):
        return True  # a dead card no longer says how wide it is
    link = device.advertised or device.current
    return link is not None and link.width >= _FAST_NIC_WIDTH


def noun_for(device: PciDevice) -> str:
    if device.role != "endpoint":
        return "port" if device.is_port else "switch"
    other = "storage controller" if holds_data(device) else "device"
    return NOUNS.get(kind_of(device), other).removeprefix("fast ")


def subject_of(device: PciDevice) -> str:
    return f"{noun_for(device)} {device.address}"
