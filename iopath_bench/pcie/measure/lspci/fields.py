"""One device from its lines. The numbers are judged, and never lspci's "(downgraded)"."""

import re

from iopath_bench.pcie.measure.lspci.blocks import Block
from iopath_bench.pcie.measure.lspci.headers import Identity, parse_header
from iopath_bench.pcie.measure.lspci.splices import SNIP
from iopath_bench.pcie.measure.registers import Register, parse_speed, why_unreadable
from iopath_bench.pcie.record import BRIDGE_CLASS, Excerpt, PciDevice, Role, Unreadable
from iopath_bench.system.record.pci import NVIDIA

_ROLES: dict[str, Role] = {
    "Root Port": "root-port",
    "Upstream Port": "upstream-port",
    "Downstream Port": "downstream-port",
    "PCI-Express to PCI": "upstream-port",
    "PCI/PCI-X to PCI": "downstream-port",
}
_ALWAYS_PCIE = (0x0108, 0x0302)  # NVMe drives and 3D controllers
_INTEGRATED = "Root Complex"  # its integrated endpoints and event collectors have no link


def _pattern(text: str) -> re.Pattern[str]:
    """Mail wraps long lines at any space."""
    return re.compile(text.replace(" ", r"\s+"))


_PORT_TYPE = _pattern(
    rf"\] Express (?:\(v\d\) )?({'|'.join(_ROLES)}|{_INTEGRATED}|(?:Legacy )?Endpoint)"
)
# `x1` at the very end of a file may be what is left of `x16`.
_SPEED_AND_WIDTH = r"Speed ([^\s,]+)(?: \(\w+\))?, Width x(?!1\Z)(\d{1,3})(?!\d)"
_CAPABILITY = _pattern(rf"LnkCap:\s*(?:Port #\d+, )?{_SPEED_AND_WIDTH}")
_STATUS = _pattern(rf"LnkSta:\s*{_SPEED_AND_WIDTH}")
_MAY_BE_EXPRESS = re.compile(r"Capabilities: \[\w*\]? ?(?:E\w{0,5})?\Z")
_MARKED = re.compile(r"LnkSta:.*\(downgraded\)")
_IS_WHOLE = re.compile(r"(?s)Status: Cap-|Capabilities: \[.*(?:Kernel |\n[ \t]*\n)")
_SUPPORTED = _pattern(r"LnkCap2: Supported Link Speeds: (?:2\.5-)?([\d.]+GT/s)")
_TARGET = _pattern(r"LnkCtl2: Target Link Speed: (\S+)")
_SPEED_DISABLED = re.compile(r"SpeedDis([+-])")
_PAYLOAD_IN_USE = _pattern(r"MaxPayload (\d{3,4}) bytes, MaxReadReq")  # DevCtl's, not DevCap's
_ACS = _pattern(r"ACSCtl:\s*SrcValid. TransBlk. ReqRedir([+-]) CmpltRedir([+-])")
_NUMA_NODE = re.compile(r"NUMA node:? (\d{1,4})\b")
_SLOT = re.compile(r"Physical Slot: (\S{1,40})")
_DRIVER = re.compile(r"Kernel driver in use: (\S{1,80})")
_SECONDARY = _pattern(r"Bus: primary=\w+, secondary=([0-9a-fA-F]{2})")


def secondary_bus(block: Block) -> str | None:
    """As `0000:3b`. A bridge that was never set up says bus 00."""
    bus = _first(_SECONDARY, block.body)
    return f"{block.address.partition(':')[0]}:{bus.lower()}" if bus and bus != "00" else None


def read_device(block: Block, *, listing_shows_links: bool) -> PciDevice:
    body, identity = block.body, parse_header(block.header)
    port_type = " ".join((_first(_PORT_TYPE, body) or "").split())
    status, capability = _register(_STATUS, body), _register(_CAPABILITY, body)
    excerpt = None
    if "LnkCap:" in body or "LnkSta:" in body:
        unreadable = why_unreadable(status, capability)
        excerpt = _excerpt(body, status, capability) if unreadable == "not-shown" else None
    else:
        unreadable = _why_no_registers(block, identity, port_type, listing_shows_links)
    acs, speed_disabled = _ACS.search(body), _first(_SPEED_DISABLED, body)
    return PciDevice(
        address=block.address,
        name=identity.name,
        class_code=identity.class_code,
        vendor_id=identity.vendor_id,
        device_id=identity.device_id,
        driver=_first(_DRIVER, body),
        role=_ROLES.get(port_type, "endpoint"),
        virtual_function="Virtual Function" in identity.name,
        numa_node=_number(_NUMA_NODE, body),
        slot=_first(_SLOT, body),
        unreadable=unreadable,
        excerpt=excerpt,
        current=None if unreadable and not excerpt else status.link,
        advertised=capability.link,
        supported_gts=parse_speed(_first(_SUPPORTED, body)),
        target_gts=parse_speed(_first(_TARGET, body)),
        speed_changes_disabled=speed_disabled == "+" if speed_disabled else None,
        payload_bytes=_number(_PAYLOAD_IN_USE, body),
        acs_redirect="+" in acs.groups() if acs else None,
    )


def _excerpt(body: str, status: Register, capability: Register) -> Excerpt | None:
    if status.link and capability.width is None:
        mark = ', which lspci marks "downgraded"' if _MARKED.search(body) else ""
        return Excerpt(lacks=("LnkCap",), shows=f"{status.link}{mark}")
    if capability.link and status.width is None:
        return Excerpt(lacks=("LnkSta",), shows=f"a maximum of {capability.link}")
    return None


def _why_no_registers(
    block: Block, identity: Identity, port_type: str, listing_shows_links: bool
) -> Unreadable | None:
    if "Unknown header type 7f" in block.body or "(rev ff) (prog-if ff)" in block.header:
        return "all-ones"
    if "<access denied>" in block.body:
        return "denied"
    if "] Express" in block.body or _MAY_BE_EXPRESS.search(block.body[-40:]):
        return None if port_type == _INTEGRATED else "not-shown"
    is_a_card = identity.vendor_id == NVIDIA or identity.class_code in _ALWAYS_PCIE
    has_flags = "Status: Cap-" in block.body or "Bus:" in block.body
    is_bare_bridge = identity.class_code == BRIDGE_CLASS and not has_flags
    if (
        is_bare_bridge
        or SNIP.search(block.body)
        or (is_a_card and not _IS_WHOLE.search(block.body))
    ):
        return "not-shown"
    if "Capabilities: [" in block.body or "Status: Cap-" in block.body:
        return None  # conventional PCI
    return None if listing_shows_links and "Status: Cap+" not in block.body else "not-shown"


def _register(pattern: re.Pattern[str], body: str) -> Register:
    match = pattern.search(body)
    return Register(parse_speed(match[1]), int(match[2])) if match else Register(None, None)


def _first(pattern: re.Pattern[str], body: str) -> str | None:
    match = pattern.search(body)
    return match[1] if match else None


def _number(pattern: re.Pattern[str], body: str) -> int | None:
    digits = _first(pattern, body)
    return None if digits is None else int(digits)
