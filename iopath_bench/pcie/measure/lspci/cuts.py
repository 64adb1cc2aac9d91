"""Tells a listing that was cut short from an excerpt, or a paste that lost its last blank line."""

import re

from iopath_bench.pcie.measure.lspci.blocks import Block, Document
from iopath_bench.pcie.measure.lspci.fields import read_device, secondary_bus
from iopath_bench.pcie.measure.lspci.splices import SNIP
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import SPEEDS_GTS, bus_order

# Any line before one of these could have been the last of its device.
_OPTIONAL_LINES = ("Capabilities:", "Kernel ")
_MAX_BLOCKS_COMPARED = 512
_BLOCKS_OF_A_MACHINE = 5  # in fewer, a line that no other device has is nothing odd


def is_cut_off(document: Document, devices: list[PciDevice]) -> bool:
    if document.lost_a_first_line or document.ends_in_a_fragment:
        return True
    if not document.listings:
        return False
    last_listing = document.listings[-1]
    if _lacks_buses(last_listing, devices):
        return True
    return document.ends_inside_block and _stops_early(last_listing)


def _lacks_buses(listing: list[Block], devices: list[PciDevice]) -> bool:
    """A port whose link is up leads to a device, and a switch to its ports."""
    parents = {device.parent for device in devices}
    childless = {
        device.address: device
        for device in devices
        if device.current and device.role != "endpoint" and device.address not in parents
    }
    # Within a listing that shows no cut, a missing device may have dropped off the bus.
    is_snipped = any(SNIP.search(block.body) for block in listing)
    return len(listing) > 1 and any(
        is_snipped or bus_order(f"{bus}:00.0") > bus_order(listing[-1].address)
        for block in listing
        if block.address in childless
        and _leads_somewhere(block, childless[block.address])
        and (bus := secondary_bus(block))
    )


def _leads_somewhere(block: Block, bridge: PciDevice) -> bool:
    """An empty port can show a width, but never trains above the first speed, unless emulated."""
    has_trained = bridge.current is not None and bridge.current.gts > SPEEDS_GTS[0]
    if "QEMU" in bridge.name or "VMware" in bridge.name:
        return "DLActive+" in block.body and "PresDet+" in block.body
    return has_trained or bridge.role == "upstream-port" or "DLActive+" in block.body


def _stops_early(listing: list[Block]) -> bool:
    """Judges the last line by how the same line goes on in the listing's other devices."""
    *others, last = listing[-_MAX_BLOCKS_COMPARED:]
    shows_links = any("LnkSta:" in block.body for block in listing)
    is_verbose = shows_links or "Status: Cap" in last.body
    device = read_device(last, listing_shows_links=True)
    if device.excerpt:  # by grep, unless the others have both registers
        return any("LnkSta:" in block.body and "LnkCap:" in block.body for block in others)
    if is_verbose and device.unreadable == "not-shown":
        return True
    if shows_links and secondary_bus(last) and "Capabilities:" not in last.body:
        return True
    lines = _shapes(last)
    if not lines:
        is_broken_off = shows_links and not last.body and not last.header.endswith((")", "]"))
        return bool(others) and (is_broken_off or all(block.body.strip() for block in others))
    if re.match(r"Kernel .*: \S", lines[-1]):
        return False
    followers, is_a_beginning = [], False
    for shapes in map(_shapes, others):
        for shape, follower in zip(shapes, [*shapes[1:], _OPTIONAL_LINES[0]], strict=False):
            if shape == lines[-1]:
                followers.append(follower)
            is_a_beginning |= shape.startswith(lines[-1])
    if followers:
        return not any(follower.startswith(_OPTIONAL_LINES) for follower in followers)
    is_unlikely_last = is_a_beginning or len(listing) >= _BLOCKS_OF_A_MACHINE
    return is_unlikely_last and not last.body.endswith("\n")


def _shapes(block: Block) -> list[str]:
    """Its lines, with numbers blanked so that the same line of two devices compares equal."""
    lines = (" ".join(line.split()) for line in block.body.splitlines())
    return [re.sub(r"\b[0-9a-f]+\b|\d+", "0", line) for line in lines if line]
