"""The PCI tree from sysfs, which needs no root, or from a copy of it."""

import os
from collections.abc import Iterator
from pathlib import Path

from iopath_bench.core.errors import InputError
from iopath_bench.pcie.devices import HOST_BRIDGE
from iopath_bench.pcie.measure.names import device_name
from iopath_bench.pcie.measure.registers import Register, why_unreadable, with_roles
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system import attributes
from iopath_bench.system.record.pci import normal_address

_DEVICES = "bus/pci/devices"
_KERNEL_NAME_FOLDERS = ("nvme", "net", "infiniband")
_ERROR_FILES = {
    "correctable": "aer_dev_correctable",
    "non-fatal": "aer_dev_nonfatal",
    "fatal": "aer_dev_fatal",
}
# Probing for a device that is not there raises these, so they say nothing about a link.
_ADVISORY_ERRORS = ("NonFatalErr", "Advisory Non-Fatal", "UnsupReq", "Unsupported Request")


def find_root(folder: str | Path) -> Path:
    """The copy of `/sys` that is `folder`, or that lies in it."""
    for root in (Path(folder), Path(folder, "sys")):
        if os.path.isdir(root / _DEVICES) or any(root.glob("devices/pci*")):
            return root
    problem = "holds no PCI tree" if os.path.isdir(folder) else "is not a folder"
    raise InputError(
        f"{folder} {problem}.",
        f"give --sysfs an unpacked copy of /sys, with {_DEVICES} and the folders that it links to.",
    )


class Sysfs:
    def __init__(self, root: Path = attributes.SYSFS) -> None:
        self._folders: dict[str, Path] = {}
        self._parents: dict[str, str] = {}
        self._slots = {
            attributes.read(slot / "address"): slot.name
            for slot in attributes.children(root / "bus/pci/slots")
        }
        pending = [*_linked_folders(root), *root.glob("devices/pci*/*:*")]
        while pending:
            folder = pending.pop()
            if (address := normal_address(folder.name)) and address not in self._folders:
                self._folders[address] = folder
                for below in attributes.children(folder):
                    if child := normal_address(below.name):
                        self._parents[child] = address
                        pending.append(below)

    def devices(self) -> list[PciDevice]:
        return with_roles({address: self.device(address) for address in self._folders})

    def __contains__(self, address: str) -> bool:
        return address in self._folders

    def device(self, address: str) -> PciDevice:
        folder = self._folders[address]
        vendor_id, device_id, full_class = (
            attributes.read_int(folder / name, 16) for name in ("vendor", "device", "class")
        )
        class_code = None if full_class is None else full_class >> 8
        status, capability = _register(folder, "current"), _register(folder, "max")
        is_express = any(os.path.exists(folder / f"{end}_link_width") for end in ("current", "max"))
        unreadable = why_unreadable(status, capability) if is_express else None
        is_asleep = attributes.read(folder / "power/runtime_status") == "suspended"
        if is_express and is_asleep and capability.link and (unreadable or status.link is None):
            unreadable = "asleep"
        numa_node = attributes.read_int(folder / "numa_node")
        driver = folder / "driver"
        return PciDevice(
            address=address,
            parent=self._parents.get(address),
            name=device_name(vendor_id, device_id),
            kernel_names=tuple(
                entry.name
                for kind in _KERNEL_NAME_FOLDERS
                for entry in attributes.children(folder / kind)
            ),
            class_code=class_code,
            vendor_id=vendor_id,
            device_id=device_id,
            driver=driver.readlink().name if os.path.islink(driver) else None,
            role="root-port" if is_express and class_code == HOST_BRIDGE else "endpoint",
            virtual_function=os.path.lexists(folder / "physfn"),
            numa_node=None if numa_node == -1 else numa_node,
            slot=self._slots.get(address.rpartition(".")[0]),
            unreadable=unreadable,
            current=None if unreadable else status.link,
            advertised=capability.link,
            error_counts=_error_counts(folder),
        )

    def local_cpus(self, address: str) -> list[int]:
        folder = self._folders.get(address)
        return attributes.read_cpu_list(folder / "local_cpulist") if folder else []


def _linked_folders(root: Path) -> Iterator[Path]:
    """Links are followed inside `root`: in a copy, an absolute one would lead to this machine."""
    for entry in attributes.children(root / _DEVICES):
        if os.path.islink(entry):
            yield root / "devices" / os.readlink(entry).partition("devices/")[2]
        else:
            yield entry


def _register(folder: Path, which: str) -> Register:
    speed = attributes.read(folder / f"{which}_link_speed")
    return Register.parse(speed, attributes.read_int(folder / f"{which}_link_width"))


def _error_counts(folder: Path) -> dict[str, int] | None:
    counts = {}
    for severity, file_name in _ERROR_FILES.items():
        if counters := attributes.read_counters(folder / file_name):
            counts[severity] = sum(
                count
                for name, count in counters.items()
                if not name.startswith("TOTAL_")
                and (severity == "fatal" or name not in _ADVISORY_ERRORS)
            )
    return counts or None
