"""The signs that lspci's text was cut short or cut into, or that its lines lost their ends."""

import re
from collections import defaultdict
from itertools import pairwise

from iopath_bench.pcie.devices import OTHER_DISPLAY, SATA, VGA
from iopath_bench.pcie.measure.lspci.blocks import Block
from iopath_bench.pcie.measure.lspci.fields import read_device
from iopath_bench.pcie.measure.sightings import SNIP
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import bus_order

# The text stops within a line's indentation, or before a device's first line is whole.
_FRAGMENT = re.compile(
    r"(?:\S\n[ \t]+|\n\n[0-9a-f]{1,5}(?::[0-9a-f:]{0,5}(?:\.[0-7]?(?: [^:\n]*:?)?)?)?)\Z"
)
_CLIPPED_FIRST_LINE = re.compile(
    r"\.(?<=:\w\w\.)[0-7] [^:\n]{1,60}+:?\n[ \t]*+"
    r"(?:Subsystem|DeviceName|Physical Slot|Control|Status|Capabilities):"
)
_UNFILTERED = re.compile(r"\n[ \t]+(?:Capabilities|Kernel driver in use):")  # grep drops these
# Any line before one of these could have been the last of its device.
_OPTIONAL_LINES = ("Capabilities:", "Kernel ")
_MAX_BLOCKS_COMPARED = 512
_MIN_BLOCKS_OF_A_MACHINE = 5  # in fewer, a line that no other device has is nothing odd
_LOOK_BACK = 1000  # from LnkSta to LnkCap, with room to spare
# The start of one of these names does not say whether the rules for such parts apply.
_GPU_VENDORS = ("NVIDIA", "Intel", "Advanced Micro Devices, Inc. [AMD/ATI]")
_X570_UPLINK = "Advanced Micro Devices, Inc. [AMD] Matisse Switch Upstream"


def without_clipped_widths(text: str) -> str:
    """`x1` may be what is left of `x16`."""

    def checked(width: re.Match[str]) -> str:
        """lspci never ends LnkCap there, and makes that line far longer than LnkSta."""
        *above, line = text[max(0, width.start() - _LOOK_BACK) : width.end()].split("\n")
        capability = next((one for one in reversed(above) if "LnkCap:" in one), "")
        is_as_long = len(line) - len(capability) in (0, 1)  # 1, if a last space was trimmed
        is_clipped = "LnkSta:" not in line if "LnkCap:" in line else is_as_long
        return "Width" if is_clipped else width[0]

    return re.sub(r"Width x1(?=\n)", checked, text)


def name_is_clipped(block: Block, device: PciDevice) -> bool:
    """So early that an idle GPU, or a link that is narrow by design, would look like a fault."""
    if not (device.current and device.advertised) or device.device_id or "(rev" in block.title:
        return False
    is_short_uplink = device.role == "upstream-port" and device.current != device.advertised
    telling = (*_GPU_VENDORS, _X570_UPLINK) if is_short_uplink else _GPU_VENDORS
    is_begun = device.name not in telling and any(one.startswith(device.name) for one in telling)
    return is_begun and (is_short_uplink or device.class_code in (VGA, OTHER_DISPLAY, SATA))


def is_cut_off(
    text: str, blocks: list[Block], last_listing: list[Block], devices: dict[str, PciDevice]
) -> bool:
    """Unlike an excerpt, or a paste that only lost its last blank line."""
    if _CLIPPED_FIRST_LINE.search(text) or _lost_a_first_line(blocks):
        return True
    if not last_listing:
        return False
    is_open = last_listing[-1] is blocks[-1] and not blocks[-1].body.rstrip(" \t").endswith("\n\n")
    return bool(
        _FRAGMENT.search(text[-256:])
        or _lacks_a_bus(last_listing, devices)
        or (is_open and _stops_early(last_listing))
    )


def _lost_a_first_line(blocks: list[Block]) -> bool:
    """By a cut: grep would not have left so much. `lspci -s` stands in for that line."""
    opening = next((at for at, block in enumerate(blocks) if block.address), len(blocks))
    spliced = [now for before, now in pairwise(blocks) if before.title and now.opener == "splice"]
    is_selected = opening < len(blocks) and not blocks[opening].title
    nameless = spliced if is_selected else blocks[:opening] + spliced
    return any(_UNFILTERED.search(block.body) for block in nameless)


def _lacks_a_bus(listing: list[Block], devices: dict[str, PciDevice]) -> bool:
    """A port whose link is up leads to a device, and a switch to its ports."""
    parents = {device.parent for device in devices.values()}
    # Within a listing that shows no cut, a missing device may have dropped off the bus.
    is_snipped = any(SNIP.search(block.body) for block in listing)
    return len(listing) > 1 and any(
        is_snipped or bus_order(f"{block.bus}:00.0") > bus_order(listing[-1].address)
        for block in listing
        if block.bus and block.address not in parents and _is_up(block, devices[block.address])
    )


def _is_up(block: Block, bridge: PciDevice) -> bool:
    """An empty port can show a width, but never trains above the first speed, unless emulated."""
    is_active = "DLActive+" in block.body
    if bridge.current is None or bridge.role == "endpoint":
        return False
    if "QEMU" in bridge.name or "VMware" in bridge.name:
        return is_active and "PresDet+" in block.body
    return is_active or bridge.current.generation > 1 or bridge.role == "upstream-port"


def _stops_early(listing: list[Block]) -> bool:
    """Whether its last device, which ends the text, lacks what the others show."""
    *others, last = listing[-_MAX_BLOCKS_COMPARED:]
    shows_links = any("LnkSta:" in block.body for block in listing)
    device = read_device(last)
    if device.excerpt:  # by grep, unless the others have both registers
        return any("LnkSta:" in block.body and "LnkCap:" in block.body for block in others)
    lacks_its_link = device.unreadable == "not-shown" and (
        shows_links or "Status: Cap" in last.body
    )
    is_half_a_bridge = shows_links and last.bus and "Capabilities:" not in last.body
    if lacks_its_link or is_half_a_bridge:
        return True
    if last.body.strip():
        return _last_line_cannot_end_a_device(last, others)
    title_is_cut = shows_links and not last.body and not last.title.endswith((")", "]"))
    return bool(others) and (title_is_cut or all(block.body.strip() for block in others))


def _last_line_cannot_end_a_device(last: Block, others: list[Block]) -> bool:
    """By what follows the same line in the other devices."""
    ending = _shapes(last)[-1]
    if re.match(r"Kernel .*: \S", ending):
        return False
    followers: dict[str, list[str]] = defaultdict(list)
    for block in others:  # the end of a device counts as an optional line
        for line, following in pairwise([*_shapes(block), _OPTIONAL_LINES[0]]):
            followers[line].append(following)
    if ending in followers:
        return not any(line.startswith(_OPTIONAL_LINES) for line in followers[ending])
    is_half_a_line = any(line.startswith(ending) for line in followers)
    is_odd = len(others) + 1 >= _MIN_BLOCKS_OF_A_MACHINE
    return (is_half_a_line or is_odd) and not last.body.endswith("\n")


def _shapes(block: Block) -> list[str]:
    """Its lines, with numbers blanked so that the same line of two devices compares equal."""
    lines = (" ".join(line.split()) for line in block.body.splitlines())
    return [re.sub(r"\b[0-9a-f]+\b|\d+", "0", line) for line in lines if line]
