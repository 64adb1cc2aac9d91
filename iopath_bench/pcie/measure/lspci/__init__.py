"""The PCI tree from the text of `lspci -vv`."""

import dataclasses
import re
from bisect import bisect
from collections.abc import Iterator
from itertools import groupby, pairwise

from msgspec.structs import replace

from iopath_bench.pcie.devices import BRIDGE
from iopath_bench.pcie.measure.lspci import damage
from iopath_bench.pcie.measure.lspci.blocks import (
    REGISTER,
    Block,
    listings_of,
    split_blocks,
    tidied,
)
from iopath_bench.pcie.measure.lspci.fields import identify, read_device
from iopath_bench.pcie.measure.registers import with_roles
from iopath_bench.pcie.measure.sightings import SNIP, merged
from iopath_bench.pcie.record import Excerpt, PciDevice, PciTree

_SERIAL = re.compile(r"Device Serial Number ((?:\w\w-){7}\w\w)")


def parse_lspci(text: str) -> list[tuple[str, PciTree]]:
    """Each machine's text and tree. A link that the text gives no address for has an empty one.

    Listings that were joined with no host names are parted where one address has two devices.
    """
    text = tidied(damage.without_clipped_widths(f"\n{text}"))
    blocks = split_blocks(text)
    listings, starts, known = listings_of(blocks), [0], dict[tuple[str, str], object]()
    for listing in listings if len(listings) > 1 else ():
        traits = {key: value for block in listing for key, value in _traits(block) if value}
        if any(known.get(key, value) != value for key, value in traits.items()):
            starts.append(listing[0].start)
            known = {}
        known |= traits
    texts = [text[start : end + 1] for start, end in pairwise([*starts, len(text)])]
    groups = groupby(blocks, key=lambda block: bisect(starts, block.start))
    return [(own, _tree(own, list(group))) for own, (_, group) in zip(texts, groups, strict=True)]


def _tree(text: str, blocks: list[Block]) -> PciTree:
    listings = listings_of(blocks)
    # Only the bridge right above a bus: in an excerpt, one further up must not pass for it.
    bridges = {block.bus: block.address for block in blocks if block.bus}
    named = {
        address: replace(device, parent=bridges.get(address[:-5]))
        for address, device in merged(_sightings(blocks, listings)).items()
    }
    titled = [block for listing in listings for block in listing]
    snipped = {one.address for one in titled if SNIP.search(one.body.partition("LnkSta:")[0])}
    for address in snipped.intersection(_ends_that_disagree(named)):
        lacks = "its own link lines (those after the cut do not match its other end's)"
        named[address] = _without_its_link(named[address], lacks)
    clipped = {one.address for one in titled if damage.name_is_clipped(one, named[one.address])}
    for device in [named[address] for address in clipped]:
        lacks, shows = "the rest of its first line", f"{device.current} of {device.advertised}"
        named[device.address] = _without_its_link(device, lacks, shows)
    devices = [*with_roles(named), *_nameless(blocks, named)]
    last_listing = listings[-1] if listings else []
    return PciTree(
        devices=devices,
        sources=("lspci",) if devices else (),
        cut_off=bool(devices and (clipped or damage.is_cut_off(text, blocks, last_listing, named))),
        lacks_buses=not bridges and any(d.class_code == BRIDGE and d.current for d in devices),
    )


def _traits(block: Block) -> Iterator[tuple[tuple[str, str], object]]:
    if "(rev ff)" not in block.title:  # all ones
        device, serial = identify(block), _SERIAL.search(block.body)
        yield (block.address, "class"), device.class_code
        yield (block.address, "device"), device.device_id
        yield (block.address, "serial"), serial and serial[1]


def _sightings(blocks: list[Block], listings: list[list[Block]]) -> Iterator[PciDevice]:
    selected = [[b] for b in blocks if b.address and not b.title and REGISTER.search(b.body)]
    halves: dict[str, str] = {}
    for listing in sorted([*listings, *selected], key=lambda listing: listing[0].start):
        shows_links = any("LnkSta:" in block.body or "LnkCap:" in block.body for block in listing)
        for block in listing:
            device = read_device(block, listing_shows_links=shows_links)
            if device.excerpt:  # one grep for LnkCap, and another for LnkSta
                body = halves[block.address] = f"{block.body}\n{halves.get(block.address, '')}"
                device = read_device(dataclasses.replace(block, body=body))
            yield device


def _nameless(blocks: list[Block], named: dict[str, PciDevice]) -> Iterator[PciDevice]:
    shows_whole_links = any(one.current and one.advertised for one in named.values())
    for block in (one for one in blocks if not one.address and REGISTER.search(one.body)):
        one = read_device(block)
        is_an_empty_port = one.unreadable == "no-lanes" or not (one.current or one.unreadable)
        adds_nothing = one.excerpt and shows_whole_links and "downgraded" not in block.body
        if not (is_an_empty_port or adds_nothing):
            yield one


def _ends_that_disagree(devices: dict[str, PciDevice]) -> Iterator[str]:
    """Both ends show one link, unless what was cut from one held the next device's first line."""
    for device in devices.values():
        port = devices.get(device.parent or "")
        if port and port.is_port and port.current and device.current not in (None, port.current):
            yield from (device.address, port.address)


def _without_its_link(device: PciDevice, lacks: str, shows: str | None = None) -> PciDevice:
    unread = replace(device, current=None, advertised=None, supported_gts=None)
    return replace(unread, unreadable="not-shown", excerpt=Excerpt(lacks=(lacks,), shows=shows))
