"""Names for PCI ids, from the database that pciutils and udev install."""

import re
from functools import cache
from pathlib import Path

from iopath_bench.system import attributes

_DATABASES = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids", "/usr/share/pci.ids")


@cache
def device_name(vendor_id: int | None, device_id: int | None, *, vendor: str = "") -> str:
    """`vendor` is the name to use for one that the database lacks."""
    if vendor_id is None or device_id is None:
        return ""
    known_vendor, _, products = _vendor_entry(vendor_id).partition("\n")
    product = f"\n{products}".partition(f"\n\t{device_id:04x}  ")[2].partition("\n")[0]
    if not (known_vendor or vendor):
        return f"Device {vendor_id:04x}:{device_id:04x}"
    return f"{known_vendor or vendor} {product or f'Device {device_id:04x}'}"


@cache
def _database() -> str:
    return next(filter(None, (attributes.read(Path(path)) for path in _DATABASES)), "")


@cache
def _vendor_entry(vendor_id: int) -> str:
    rest = _database().partition(f"\n{vendor_id:04x}  ")[2]
    next_vendor = re.search(r"\n[^\t#]", rest)
    return rest[: next_vendor.start()] if next_vendor else rest
