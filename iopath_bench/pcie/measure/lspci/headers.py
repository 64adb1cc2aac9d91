"""A device's class and ids from its first line, which holds numbers only under -n and -nn."""

import re
from dataclasses import dataclass

from iopath_bench.pcie.measure.names import device_name

_LONGEST_NAME = 200
# The classes and vendors that judging depends on, as pci.ids has spelt them over the years.
_CLASSES = {
    "scsi storage controller": 0x0100,
    "ide interface": 0x0101,
    "raid bus controller": 0x0104,
    "sata controller": 0x0106,
    "serial attached scsi controller": 0x0107,
    "non-volatile memory controller": 0x0108,
    "mass storage controller": 0x0180,
    "ethernet controller": 0x0200,
    "infiniband controller": 0x0207,
    "fabric controller": 0x0208,
    "network controller": 0x0280,
    "vga compatible controller": 0x0300,
    "3d controller": 0x0302,
    "display controller": 0x0380,
    "host bridge": 0x0600,
    "pci bridge": 0x0604,
    "fibre channel": 0x0C04,
    "infiniband": 0x0C06,
    "processing accelerators": 0x1200,
}
_VENDORS = (
    (r"nvidia", 0x10DE),
    (r"advanced micro devices.*\bati\]|ati technologies", 0x1002),
    (r"advanced micro devices", 0x1022),
    (r"intel", 0x8086),
    (r"microsoft", 0x1414),
    (r"broadcom / lsi|lsi logic", 0x1000),
    (r"red hat.*virtio", 0x1AF4),
    (r"red hat.*qemu", 0x1B36),
)
_HEX = "[0-9a-f]{4}"
_CLASS_NUMBER = re.compile(rf"(?:^|^class |\[)({_HEX})\]?$")
_BOTH_IDS = re.compile(rf"(?:^|^Device |\[)({_HEX}):({_HEX})\]?$", re.IGNORECASE)
_UNNAMED = re.compile(rf"(?:^|\b(?:Unknown d|D)evice ?)({_HEX})?$")


@dataclass(frozen=True)
class Identity:
    name: str
    class_code: int | None
    vendor_id: int | None
    device_id: int | None


def parse_header(header: str) -> Identity:
    class_name, _, rest = " ".join(header[:1000].split()).partition(": ")
    name = re.split(r" \((?:rev|prog-if) ", rest)[0]
    if ids := _BOTH_IDS.search(name):
        name = name[: ids.start()].strip()
    unnamed = _UNNAMED.search(name)
    vendor_id = int(ids[1], 16) if ids else _vendor_named(name.lower())
    device_id = int(ids[2], 16) if ids else int(unnamed[1], 16) if unnamed and unnamed[1] else None
    if unnamed:  # that machine's pci.ids was missing or old
        name = device_name(vendor_id, device_id, vendor=name[: unnamed.start()].strip()) or name
    return Identity(name[:_LONGEST_NAME], _class_code(class_name.lower()), vendor_id, device_id)


def _class_code(class_name: str) -> int | None:
    number = _CLASS_NUMBER.search(class_name)
    return int(number[1], 16) if number else _CLASSES.get(class_name)


def _vendor_named(name: str) -> int | None:
    return next((vendor for pattern, vendor in _VENDORS if re.match(pattern, name)), None)
