"""Which PCI devices are GPUs to train on. A display or accelerator class alone does not say."""

from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import NVIDIA

_AMD, _INTEL, _HABANA, _HUAWEI = 0x1002, 0x8086, 0x1DA3, 0x19E5
_DISPLAY_CLASSES = (0x0300, 0x0302, 0x0380)
_ACCELERATOR_CLASS = 0x1200
_NVSWITCH_CLASS = 0x0680
# The high byte of a discrete card's device id, by pci.ids. A CPU's own graphics has another.
_DISCRETE_FAMILIES = {_AMD: range(0x66, 0x76), _INTEL: (0x0B, 0x49, 0x4F, 0x56, 0xE2)}


def is_training_gpu(device: PciDevice) -> bool:
    """Not a CPU's graphics or NPU, a management controller, an FPGA, or WSL's virtual adapter."""
    if device.class_code == _ACCELERATOR_CLASS:
        return device.vendor_id in (NVIDIA, _AMD, _HABANA, _HUAWEI)
    is_graphics_vendor = device.vendor_id in (NVIDIA, _AMD, _INTEL)
    is_display = device.class_code in _DISPLAY_CLASSES
    return is_display and is_graphics_vendor and not is_integrated_graphics(device)


def is_integrated_graphics(device: PciDevice) -> bool:
    families = _DISCRETE_FAMILIES.get(device.vendor_id or 0)
    if families is None or device.device_id is None or device.class_code not in _DISPLAY_CLASSES:
        return False
    return device.device_id >> 8 not in families


def is_nvswitch(device: PciDevice) -> bool:
    return (device.vendor_id, device.class_code) == (NVIDIA, _NVSWITCH_CLASS)
