"""What is no longer sure where a terminal, a pager or `cut` has taken the ends of lines."""

import re

from iopath_bench.pcie.measure.lspci.headers import parse_header
from iopath_bench.pcie.record import PciDevice

_ONE_LANE_AT_THE_END = re.compile(r"Width x1(?=\n)")
_CLIPPED_BEFORE_THE_NAME = re.compile(
    r"\.(?<=:\w\w\.)[0-7] [^:\n]{1,60}+:?\n[ \t]*+"
    r"(?:Subsystem|DeviceName|Physical Slot|Control|Status|Capabilities):"
)
_LOOK_BACK = 1000  # from LnkSta to LnkCap, with room to spare
# The start of one of these names does not say whether the rules for such parts apply.
_VENDORS = ("NVIDIA", "Intel", "Advanced Micro Devices, Inc. [AMD/ATI]")
_X570_UPLINK = "Advanced Micro Devices, Inc. [AMD] Matisse Switch Upstream"
_VGA, _DISPLAY, _SATA = 0x0300, 0x0380, 0x0106


def without_clipped_widths(text: str) -> str:
    """`x1` may be what is left of `x16`."""
    return _ONE_LANE_AT_THE_END.sub(lambda x1: "Width" if _is_clipped(x1) else x1[0], text)


def _is_clipped(width: re.Match[str]) -> bool:
    """lspci never ends LnkCap there, and makes that line far longer than LnkSta."""
    *above, line = width.string[max(0, width.start() - _LOOK_BACK) : width.end()].split("\n")
    if "LnkCap:" in line:
        return "LnkSta:" not in line
    capability = next((one for one in reversed(above) if "LnkCap:" in one), "")
    return len(line) - len(capability) in (0, 1)  # 1, if it ended in a space that was trimmed


def lacks_a_name(text: str) -> bool:
    """Whether a device's first line stops too soon to be known for one."""
    return _CLIPPED_BEFORE_THE_NAME.search(text) is not None


def name_is_clipped(header: str, device: PciDevice) -> bool:
    """So early that an idle GPU, or a link that is narrow by design, would look like a fault."""
    if not (device.current and device.advertised) or device.device_id or "(rev" in header:
        return False
    if device.role == "upstream-port" and device.current != device.advertised:
        telling = [*_VENDORS, _X570_UPLINK]
    elif device.class_code in (_VGA, _DISPLAY, _SATA):
        telling = [*_VENDORS]
    else:
        return False
    name = parse_header(header).name
    return name not in telling and any(one.startswith(name) for one in telling)
