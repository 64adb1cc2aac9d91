"""Links from the kernel's log, as `pcie_print_link_status()` reports them at boot."""

import re

from msgspec.structs import replace

from iopath_bench.pcie.measure.appearances import fullest
from iopath_bench.pcie.measure.names import device_name
from iopath_bench.pcie.measure.nvidia_smi import lost_gpu
from iopath_bench.pcie.measure.registers import Register, parse_speed, why_unreadable
from iopath_bench.pcie.record import BRIDGE_CLASS, Excerpt, PciDevice
from iopath_bench.system.record.pci import ADDRESS, NVIDIA, normal_address

_AMD_GRAPHICS = 0x1002
_DRIVERS = {
    "nvme": (0x0108, None),
    "nvidia": (0x0302, NVIDIA),
    "amdgpu": (0x0380, _AMD_GRAPHICS),
    **dict.fromkeys(("mlx4_core", "mlx5_core", "ice", "i40e", "ixgbe", "bnxt_en"), (0x0200, None)),
}
_LINK = r"([\d.]+ GT/s|Unknown(?: speed)?)(?: PCIe)? x(\d{1,3}) link"
_BANDWIDTH = re.compile(
    (
        rf"({ADDRESS})(?: \S+)?: (?:\w+: )?[\d.]+ Gb/s available(?:(?: PCIe)? bandwidth"
        rf"(?: \({_LINK}"
        rf"|, limited by {_LINK}(?: at ({ADDRESS})(?: \(capable of [\d.]+ Gb/s with {_LINK})?)?))?"
    ).replace(" ", r"\s+")  # mail wraps them, and pagers cut them
)
# Intel's NIC drivers had words of their own, before the kernel had these.
_TOO_SLOW = re.compile(
    rf"({ADDRESS}): \(Speed:([\w./]+), Width: ?x(\d{{1,2}}),.*\n.*This is not sufficient"
)
_FOUND = re.compile(
    rf"pci ({ADDRESS}): \[([0-9a-f]{{4}}):([0-9a-f]{{4}})\] type \d+ class 0x([0-9a-f]{{6}})"
)
_FALLEN = re.compile(
    rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({ADDRESS})"
    r"(?:(?!NVRM: (?:GPU|Xid))[\s\S]){0,300}?fallen off the bus"
)
_BOUND = re.compile(rf"({'|'.join(_DRIVERS)})(?: nvme\d+: pci function)? ({ADDRESS})")


def devices_in_kernel_log(text: str) -> list[PciDevice]:
    appearances: dict[str, list[PciDevice]] = {}
    for logged in map(_device, _BANDWIDTH.finditer(text if "Gb/s" in text else "")):  # for speed
        appearances.setdefault(logged.address, []).append(logged)
    for logged in map(_too_slow, _TOO_SLOW.finditer(text if "not sufficient" in text else "")):
        appearances.setdefault(logged.address, []).append(logged)
    devices = {address: fullest(seen) for address, seen in appearances.items()}
    for driver, address in set(_BOUND.findall(text)) if devices else ():
        if device := devices.get(address):
            class_code, vendor_id = _DRIVERS[driver]
            devices[address] = replace(device, class_code=class_code, vendor_id=vendor_id)
    for address in fallen_gpus(text):
        devices[address] = lost_gpu(address)
    for address, *ids in _FOUND.findall(text):
        if device := devices.get(address):
            devices[address] = _identified(device, *(int(number, 16) for number in ids))
    return list(devices.values())


def fallen_gpus(text: str) -> list[str]:
    return list(filter(None, map(normal_address, _FALLEN.findall(text))))


def _too_slow(line: re.Match[str]) -> PciDevice:
    link = _register(line, 2).link
    excerpt = Excerpt(
        lacks=("what the card and its port are capable of",),
        shows=f"{link or 'a link'} at boot, which its driver calls too slow for the card",
    )
    address = normal_address(line[1]) or ""
    return PciDevice(address=address, unreadable="not-shown", excerpt=excerpt, current=link)


def _device(line: re.Match[str]) -> PciDevice:
    full, limited, capable = (_register(line, group) for group in (2, 4, 7))
    bottleneck = normal_address(line[6] or "")
    status, capability = (limited, capable) if line[4] else (full, full)
    unreadable = why_unreadable(status, capability)
    excerpt = Excerpt(
        lacks=(f"the kernel's figure for what {line[1]} is capable of",),
        shows=f"a limit of {status.link} at boot" if status.link else None,
    )
    return PciDevice(
        address=normal_address(line[1]) or "",
        unreadable=unreadable,
        excerpt=excerpt if unreadable == "not-shown" else None,
        current=status.link,
        advertised=capability.link,
        boot_bottleneck=bottleneck,
    )


def _register(line: re.Match[str], group: int) -> Register:
    width = line[group + 1]
    return Register(parse_speed(line[group]), int(width) if width else None)


def _identified(device: PciDevice, vendor_id: int, device_id: int, class_number: int) -> PciDevice:
    class_code = class_number >> 8  # the last byte is the programming interface
    return replace(
        device,
        name=device_name(vendor_id, device_id),
        class_code=class_code,
        vendor_id=vendor_id,
        device_id=device_id,
        # Of bridges, the kernel reports only on those whose link leads up.
        role="upstream-port" if class_code == BRIDGE_CLASS else "endpoint",
    )
