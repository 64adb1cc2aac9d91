"""Links from the kernel's log, as `pcie_print_link_status()` reports them at boot."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.pcie import devices
from iopath_bench.pcie.measure.names import device_name
from iopath_bench.pcie.measure.registers import Register, why_unreadable
from iopath_bench.pcie.measure.sightings import lost_gpu, merged
from iopath_bench.pcie.record import Excerpt, PciDevice
from iopath_bench.system.record.pci import ADDRESS, NVIDIA, normal_address

_NIC_DRIVERS = ("mlx4_core", "mlx5_core", "ice", "i40e", "ixgbe", "bnxt_en")
_DRIVERS = {
    "nvme": (devices.NVME, None),
    "nvidia": (devices.CONTROLLER_3D, NVIDIA),
    "amdgpu": (devices.OTHER_DISPLAY, devices.AMD_GRAPHICS),
    **dict.fromkeys(_NIC_DRIVERS, (devices.ETHERNET, None)),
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
_HEX = "([0-9a-f]{4})"
_FOUND = re.compile(rf"pci ({ADDRESS}): \[{_HEX}:{_HEX}\] type \d+ class 0x{_HEX}\w\w")
_FALLEN = re.compile(
    rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({ADDRESS})"
    r"(?:(?!NVRM: (?:GPU|Xid))[\s\S]){0,300}?fallen off the bus"
)
_BOUND = re.compile(rf"({'|'.join(_DRIVERS)})(?: nvme\d+: pci function)? ({ADDRESS})")


def parse_kernel_log(text: str) -> list[PciDevice]:
    found = merged(_sightings(text)) | {address: lost_gpu(address) for address in fallen_gpus(text)}
    for driver, address in _BOUND.findall(text) if found else ():
        if device := found.get(address):
            class_code, vendor_id = _DRIVERS[driver]
            found[address] = replace(device, class_code=class_code, vendor_id=vendor_id)
    for address, *numbers in _FOUND.findall(text):
        if device := found.get(address):
            vendor_id, device_id, class_code = (int(number, 16) for number in numbers)
            found[address] = replace(
                device,
                name=device_name(vendor_id, device_id),
                class_code=class_code,
                vendor_id=vendor_id,
                device_id=device_id,
                # Of bridges, the kernel reports only on those whose link leads up.
                role="upstream-port" if class_code == devices.BRIDGE else "endpoint",
            )
    return list(found.values())


def fallen_gpus(text: str) -> list[str]:
    return list(filter(None, map(normal_address, _FALLEN.findall(text))))


def _sightings(text: str) -> Iterator[PciDevice]:
    for line in _BANDWIDTH.finditer(text if "Gb/s" in text else ""):  # for speed
        full, limited, capable = (Register.parse(line[at], line[at + 1]) for at in (2, 4, 7))
        status, capability = (limited, capable) if line[4] else (full, full)
        unreadable = why_unreadable(status, capability)
        lacks = (f"the kernel's figure for what {line[1]} is capable of",)
        shows = f"a limit of {status.link} at boot" if status.link else None
        yield PciDevice(
            address=normal_address(line[1]) or "",
            unreadable=unreadable,
            excerpt=Excerpt(lacks=lacks, shows=shows) if unreadable == "not-shown" else None,
            current=status.link,
            advertised=capability.link,
            boot_bottleneck=normal_address(line[6] or ""),
        )
    for line in _TOO_SLOW.finditer(text if "not sufficient" in text else ""):
        address, link = normal_address(line[1]) or "", Register.parse(line[2], line[3]).link
        shows = f"{link or 'a link'} at boot, which its driver calls too slow for the card"
        excerpt = Excerpt(lacks=("what the card and its port are capable of",), shows=shows)
        yield PciDevice(address=address, unreadable="not-shown", excerpt=excerpt, current=link)
