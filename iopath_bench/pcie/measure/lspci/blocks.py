"""Finds each device's lines in a paste or a log, among whatever else it holds."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from iopath_bench.pcie.measure.lspci.clipping import without_clipped_widths
from iopath_bench.pcie.measure.lspci.splices import own_length
from iopath_bench.pcie.measure.lspci.strays import REGISTER, stray_devices
from iopath_bench.system.record.pci import bus_order, normal_address

_LONGEST_BLOCK = 65_536  # `-vvvxxxx` prints about 25 kB
# Patterns begin with a literal, such as the newline, which is ten times faster to find than `^`.
_FUNCTION = r"[01][0-9a-f]\.[0-7]"
_HEADER = re.compile(
    rf"\n[ \t]{{0,64}}+((?:[0-9a-f]{{4,8}}:)?[0-9a-f]{{2}}:{_FUNCTION})"
    rf"((?:/(?:[0-9a-f]{{2}}:)?{_FUNCTION}){{0,32}})"  # the path that -P and -PP print
    r"[ \t]+(?!(?:Lnk|Dev|Slt)(?:Cap|Ctl|Sta))([a-z0-9][^:\n]{2,80}:[ \t][^\n]*)",
    re.IGNORECASE,
)
# Pastes lose indentation and gain blank lines, so neither alone ends a block. What does is a
# prompt, or a blank line before something that is not one of lspci's own lines.
_OWN_LINE = (
    r"(?:Lnk|Dev|Slt|Root|ACS|UE|CE|AER)\w+:|Capabilities:|Kernel |Bus:|NUMA node:|Subsystem:"
    r"|Control:|Status:|Physical Slot:|!!! "
)
_BLOCK_END = re.compile(
    rf"\n(?:[ \t]*\n(?=\S)(?!{_OWN_LINE})|(?=\$ |(?:\S[^\n]{{0,200}}?)?\blspci[ \n]))"
)
_FRAGMENT = re.compile(
    r"(?:\S\n[ \t]+|\n\n[0-9a-f]{1,5}(?::[0-9a-f:]{0,5}(?:\.[0-7]?(?: [^:\n]*:?)?)?)?)\Z"
)
_SECONDARY = re.compile(r"\bsecondary=([0-9a-f]{2})", re.IGNORECASE)
_UNFILTERED = re.compile(r"\n[ \t]+(?:Capabilities|Kernel driver in use):")


class Block(NamedTuple):
    address: str
    header: str
    """What follows the address: class, vendor and model."""
    body: str
    start: int


@dataclass(frozen=True)
class Document:
    text: str
    listings: list[list[Block]]
    """One for each run of lspci, which prints devices in the order of their addresses."""
    strays: list[Block]
    """Link lines under no first line. They have no header, and may have no address."""
    lost_a_first_line: bool
    """By a cut: grep would not have left so much of that device."""
    ends_inside_block: bool
    ends_in_a_fragment: bool
    """It stops within a line's indentation, or before a device's first line is whole."""


def split_blocks(text: str) -> Document:
    text = REGISTER.sub(_on_its_own_line, without_clipped_widths(f"\n{text}"))
    headers = list(_HEADER.finditer(text))
    starts = [*(header.start() + 1 for header in headers), len(text)]
    listings: list[list[Block]] = []
    buses: dict[str, str] = {}
    gaps, lost_a_first_line = [(0, starts[0])], _is_unfiltered(text[: starts[0]])
    is_open = False
    for header, next_start in zip(headers, starts[1:], strict=True):
        rest = text[header.end() : min(next_start, header.end() + _LONGEST_BLOCK)]
        end = _BLOCK_END.search(rest)
        body = rest[: end.start() + 1] if end else rest
        address = _address(header, buses)
        if not listings or bus_order(address) <= bus_order(listings[-1][-1].address):
            listings.append([])
        length = own_length(header[3], body)
        if REGISTER.search(body, length) and _are_bare(listings[-1]):
            length = 0  # a plain list of devices, and then the link lines of them all
        lost_a_first_line |= bool(_UNFILTERED.search(body, max(0, length - 1)))
        listings[-1].append(Block(address, header[3].strip(), body[:length], header.start()))
        gaps.append((header.end() + length, next_start))
        is_open = length == len(rest) and not re.search(r"\n[ \t]*\n\s*\Z", rest[-256:])
        if secondary := _SECONDARY.search(body, 0, length):
            buses[header[1] + header[2]] = secondary[1]
    strays = [
        Block(address or "", "", body, start)
        for start, end_of_gap in gaps
        for address, body in stray_devices(text[start:end_of_gap])
    ]
    is_fragment = bool(listings and _FRAGMENT.search(text[-256:]))
    return Document(text, listings, strays, lost_a_first_line, is_open, is_fragment)


def _on_its_own_line(register: re.Match[str]) -> str:
    """Scripts print it after the device's address or name."""
    before = register.string[max(0, register.start() - 200) : register.start()]
    return f"\n\t{register[0]}" if before.rpartition("\n")[2].strip() else register[0]


def _is_unfiltered(opening: str) -> bool:
    """`lspci -s ADDRESS | grep` drops the first line, but the command stands in for it."""
    return bool(_UNFILTERED.search(opening)) and not any(at for at, _ in stray_devices(opening))


def _are_bare(blocks: list[Block]) -> bool:
    return bool(blocks) and not any(block.body.strip() for block in blocks[-64:])


def _address(header: re.Match[str], buses: dict[str, str]) -> str:
    top = normal_address(header[1]) or ""
    if not header[2]:
        return top
    above, _, own = (header[1] + header[2]).rpartition("/")
    own = own if ":" in own else f"{buses.get(above, 'ff')}:{own}"
    return f"{top.partition(':')[0]}:{own.lower()}"
