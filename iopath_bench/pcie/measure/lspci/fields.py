"""One device from its lines. The numbers are judged, and never lspci's "(downgraded)"."""

import re

from msgspec.structs import replace

from iopath_bench.pcie import devices
from iopath_bench.pcie.measure.lspci.blocks import Block
from iopath_bench.pcie.measure.names import device_name
from iopath_bench.pcie.measure.registers import Register, parse_speed, why_unreadable
from iopath_bench.pcie.measure.sightings import SNIP
from iopath_bench.pcie.record import Excerpt, PciDevice, Role, Unreadable
from iopath_bench.system.record.pci import NVIDIA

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
_VENDORS = {
    r"nvidia": NVIDIA,
    r"advanced micro devices.*\bati\]|ati technologies": devices.AMD_GRAPHICS,
    r"advanced micro devices": devices.AMD,
    r"intel": devices.INTEL,
    r"microsoft": devices.MICROSOFT,
    r"broadcom / lsi|lsi logic": devices.BROADCOM_LSI,
    r"red hat.*virtio": devices.VIRTIO,
    r"red hat.*qemu": devices.QEMU,
}
_ROLES: dict[str, Role] = {
    "Root Port": "root-port",
    "Upstream Port": "upstream-port",
    "Downstream Port": "downstream-port",
    "PCI-Express to PCI": "upstream-port",
    "PCI/PCI-X to PCI": "downstream-port",
}
_INTEGRATED = "Root Complex"  # its integrated endpoints and event collectors have no link
_MAX_NAME_LENGTH = 200
_HEX = "[0-9a-f]{4}"
_CLASS_NUMBER = re.compile(rf"(?:^|^class |\[)({_HEX})\]?$")
_BOTH_IDS = re.compile(rf"(?:^|^Device |\[)({_HEX}):({_HEX})\]?$", re.IGNORECASE)
_UNNAMED = re.compile(rf"(?:^|\b(?:Unknown d|D)evice ?)({_HEX})?$")
# `x1` at the very end of a file may be what is left of `x16`.
_LINK = r"Speed ([^\s,]+)(?: \(\w+\))?, Width x(?!1\Z)(\d{1,3})(?!\d)"
_FIELDS = {
    name: re.compile(pattern.replace(" ", r"\s+"))  # mail wraps long lines at any space
    for name, pattern in {
        "type": rf"\] Express (?:\(v\d\) )?({'|'.join(_ROLES)}|{_INTEGRATED})",
        "capability": rf"LnkCap:\s*(?:Port #\d+, )?{_LINK}",
        "status": rf"LnkSta:\s*{_LINK}",
        "supported": r"LnkCap2: Supported Link Speeds: (?:2\.5-)?([\d.]+GT/s)",
        "target": r"LnkCtl2: Target Link Speed: (\S+)",
        "speed lock": r"SpeedDis([+-])",
        "payload": r"MaxPayload (\d{3,4}) bytes, MaxReadReq",  # DevCtl's, not DevCap's
        "acs": r"ACSCtl:\s*SrcValid. TransBlk. (ReqRedir[+-] CmpltRedir[+-])",
        "numa": r"NUMA node:? (\d{1,4})\b",
        "slot": r"Physical Slot:[^\S\n](\S{1,40})",
        "driver": r"Kernel driver in use:[^\S\n](\S{1,80})",
    }.items()
}
_MAY_BE_EXPRESS = re.compile(r"Capabilities: \[\w*\]? ?(?:E\w{0,5})?\Z")
_IS_WHOLE = re.compile(r"(?s)Status: Cap-|Capabilities: \[.*(?:Kernel |\n\n)")


def identify(block: Block) -> PciDevice:
    """From the first line alone, which holds numbers only under -n and -nn."""
    kind, _, rest = " ".join(block.title[:1000].split()).partition(": ")
    number, name = _CLASS_NUMBER.search(kind.lower()), re.split(r" \((?:rev|prog-if) ", rest)[0]
    if ids := _BOTH_IDS.search(name):
        name = name[: ids.start()].strip()
    unnamed = _UNNAMED.search(name)
    by_name = (vendor for known, vendor in _VENDORS.items() if re.match(known, name.lower()))
    vendor_id = int(ids[1], 16) if ids else next(by_name, None)
    device_id = int(ids[2], 16) if ids else int(unnamed[1], 16) if unnamed and unnamed[1] else None
    if unnamed:  # that machine's pci.ids was missing or old
        name = device_name(vendor_id, device_id, vendor=name[: unnamed.start()].strip()) or name
    return PciDevice(
        address=block.address,
        name=name[:_MAX_NAME_LENGTH],
        class_code=int(number[1], 16) if number else _CLASSES.get(kind.lower()),
        vendor_id=vendor_id,
        device_id=device_id,
        virtual_function="Virtual Function" in name,
    )


def read_device(block: Block, *, listing_shows_links: bool = True) -> PciDevice:
    device, body = identify(block), block.body
    found = {name: match for name, field in _FIELDS.items() if (match := field.search(body))}
    text = {name: " ".join(match[1].split()) for name, match in found.items()}
    status, capability = (
        Register.parse(*found[name].groups()) if name in found else Register()
        for name in ("status", "capability")
    )
    if "LnkCap:" in body or "LnkSta:" in body:
        unreadable = why_unreadable(status, capability)
    else:
        unreadable = _why_no_registers(block, device, text.get("type"), listing_shows_links)
    excerpt = _excerpt(body, status, capability) if unreadable == "not-shown" else None
    return replace(
        device,
        driver=text.get("driver"),
        # With no first line, nothing can be put below a port, so its own link must be judged.
        role=_ROLES.get(text.get("type", ""), "endpoint") if block.title else "endpoint",
        numa_node=int(text["numa"]) if "numa" in text else None,
        slot=text.get("slot"),
        unreadable=unreadable,
        excerpt=excerpt,
        current=None if unreadable and not excerpt else status.link,
        advertised=capability.link,
        supported_gts=parse_speed(text.get("supported")),
        target_gts=parse_speed(text.get("target")),
        speed_changes_disabled=text["speed lock"] == "+" if "speed lock" in text else None,
        payload_bytes=int(text["payload"]) if "payload" in text else None,
        acs_redirect="+" in text["acs"] if "acs" in text else None,
    )


def _excerpt(body: str, status: Register, capability: Register) -> Excerpt | None:
    if status.link and capability.width is None:
        mark = ', which lspci marks "downgraded"' if "(downgraded)" in body else ""
        return Excerpt(lacks=("LnkCap",), shows=f"{status.link}{mark}")
    if capability.link and status.width is None:
        return Excerpt(lacks=("LnkSta",), shows=f"a maximum of {capability.link}")
    return None


def _why_no_registers(
    block: Block, device: PciDevice, port_type: str | None, listing_shows_links: bool
) -> Unreadable | None:
    """`None` where it has no link, and not only none in this text."""
    body = block.body
    if "Unknown header type 7f" in body or "(rev ff) (prog-if ff)" in block.title:
        return "all-ones"
    if "<access denied>" in body:
        return "denied"
    if "] Express" in body or _MAY_BE_EXPRESS.search(body[-40:]):
        return None if port_type == _INTEGRATED else "not-shown"
    has_no_capabilities = "Status: Cap-" in body
    if device.class_code == devices.BRIDGE:
        may_be_whole = has_no_capabilities or "Bus:" in body
    else:
        is_a_card = device.class_code in (devices.NVME, devices.CONTROLLER_3D)
        may_be_whole = not (is_a_card or device.vendor_id == NVIDIA) or bool(_IS_WHOLE.search(body))
    is_conventional = has_no_capabilities or "Capabilities: [" in body
    is_filtered_out = listing_shows_links and "Status: Cap+" not in body  # grep found no link
    has_none = may_be_whole and not SNIP.search(body) and (is_conventional or is_filtered_out)
    return None if has_none else "not-shown"
