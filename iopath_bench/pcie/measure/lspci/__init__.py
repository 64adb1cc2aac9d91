"""The PCI tree from the text of `lspci -vv`."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core.errors import InputError
from iopath_bench.pcie.measure.appearances import fullest
from iopath_bench.pcie.measure.lspci.blocks import Block, Document, split_blocks
from iopath_bench.pcie.measure.lspci.clipping import lacks_a_name, name_is_clipped
from iopath_bench.pcie.measure.lspci.cuts import is_cut_off
from iopath_bench.pcie.measure.lspci.fields import read_device, secondary_bus
from iopath_bench.pcie.measure.lspci.headers import parse_header
from iopath_bench.pcie.measure.lspci.splices import SNIP
from iopath_bench.pcie.measure.roles import with_roles
from iopath_bench.pcie.record import BRIDGE_CLASS, Excerpt, PciDevice, PciTree, stand_in_address

_SPLICED = Excerpt(lacks=("its own link lines (those after the cut do not match its other end's)",))
_SERIAL = re.compile(r"Device Serial Number ((?:\w\w-){7}\w\w)")


def parse_lspci(text: str, name: str) -> PciTree:
    tree = tree_of(split_blocks(text))
    if tree is None:
        raise InputError(f"{name} is not the output of `lspci -vv`.")
    return tree


def tree_of(document: Document) -> PciTree | None:
    blocks = [block for listing in document.listings for block in listing]
    # Only the bridge right above a bus: in an excerpt, one further up must not pass for it.
    bridges = {bus: block.address for block in blocks if (bus := secondary_bus(block))}
    named = {
        address: replace(fullest(seen), parent=bridges.get(address[:-5]))
        for address, seen in _appearances(document).items()
    }
    snipped = {one.address for one in blocks if SNIP.search(one.body.partition("LnkSta:")[0])}
    for address in snipped & set(_ends_that_disagree(named)):
        named[address] = _without_its_link(named[address], _SPLICED)
    clipped = {one.address for one in blocks if name_is_clipped(one.header, named[one.address])}
    for address in clipped:
        shows = f"{named[address].current} of {named[address].advertised}"
        excerpt = Excerpt(lacks=("the rest of the line that names it",), shows=shows)
        named[address] = _without_its_link(named[address], excerpt)
    devices = [*named.values(), *_unnamed(document, list(named.values()))]
    if not devices:
        return None
    return PciTree(
        devices=with_roles(devices),
        sources=("lspci",),
        cut_off=bool(clipped) or lacks_a_name(document.text) or is_cut_off(document, devices),
        lacks_buses=not bridges and any(_is_live_bridge(device) for device in devices),
    )


def one_for_each_machine(text: str) -> list[Document]:
    """Listings that were joined with no host names, parted where one address has two devices."""
    whole = split_blocks(text)
    starts, known = [0], dict[tuple[str, str], object]()
    for listing in whole.listings if len(whole.listings) > 1 else ():
        traits = {key: value for block in listing for key, value in _traits(block) if value}
        if any(known.get(key, value) != value for key, value in traits.items()):
            starts.append(listing[0].start)
            known = {}
        known |= traits
    if len(starts) == 1:
        return [whole]
    spans = zip(starts, [*starts[1:], None], strict=True)
    return [split_blocks(whole.text[start:end]) for start, end in spans]


def _traits(block: Block) -> Iterator[tuple[tuple[str, str], object]]:
    if "(rev ff)" in block.header:  # all ones
        return
    identity, serial = parse_header(block.header), _SERIAL.search(block.body)
    yield (block.address, "class"), identity.class_code
    yield (block.address, "device"), identity.device_id
    yield (block.address, "serial"), serial and serial[1]


def _appearances(document: Document) -> dict[str, list[PciDevice]]:
    appearances: dict[str, list[PciDevice]] = {}
    halves: dict[str, str] = {}
    selected = [[block] for block in document.strays if block.address]
    for listing in sorted([*document.listings, *selected], key=lambda blocks: blocks[0].start):
        shows_links = any("LnkSta:" in block.body or "LnkCap:" in block.body for block in listing)
        for block in listing:
            device = read_device(block, listing_shows_links=shows_links)
            if device.excerpt:  # one grep for LnkCap, and another for LnkSta
                body = halves[block.address] = f"{block.body}\n{halves.get(block.address, '')}"
                device = read_device(block._replace(body=body), listing_shows_links=True)
            appearances.setdefault(device.address, []).append(device)
    return appearances


def _unnamed(document: Document, named: list[PciDevice]) -> list[PciDevice]:
    """Links with no address, but for those that repeat a named device's."""
    # A port is never judged, so one that shows the same link does not stand for it.
    judged = [one for one in named if one.class_code != BRIDGE_CLASS]
    known = {(one.current, end) for one in judged for end in (one.advertised, None)}
    known |= {(None, one.advertised) for one in judged}
    shows_whole_links = any(one.current and one.advertised for one in named)
    new = []
    for block in (block for block in document.strays if not block.address):
        one = read_device(block, listing_shows_links=True)
        is_an_empty_port = one.unreadable == "no-lanes" or not (one.current or one.unreadable)
        adds_nothing = one.excerpt and shows_whole_links and "downgraded" not in block.body
        if not (is_an_empty_port or adds_nothing or (one.current, one.advertised) in known):
            new.append(one)
    return [replace(one, address=stand_in_address(number)) for number, one in enumerate(new)]


def _ends_that_disagree(devices: dict[str, PciDevice]) -> Iterator[str]:
    """Both ends show one link, unless what was cut from one held the next device's first line."""
    for device in devices.values():
        port = devices.get(device.parent or "")
        if port and port.is_port and port.current and device.current not in (None, port.current):
            yield from (device.address, port.address)


def _without_its_link(device: PciDevice, excerpt: Excerpt) -> PciDevice:
    return replace(
        device,
        unreadable="not-shown",
        excerpt=excerpt,
        current=None,
        advertised=None,
        supported_gts=None,
    )


def _is_live_bridge(device: PciDevice) -> bool:
    return device.class_code == BRIDGE_CLASS and device.current is not None
