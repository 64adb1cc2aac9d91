"""Link lines that grep or a cut has parted from their device's first line."""

import re
from collections.abc import Iterator

from iopath_bench.system.record.pci import ADDRESS, normal_address

REGISTER = re.compile(r"Lnk(Cap|Sta):\s+(?:Port|Speed)")
_LONGEST_COMMAND = 1000
_COMMAND = re.compile(r"^(?=\$ |.*\blspci\b)", re.MULTILINE)
_SELECTED = re.compile(
    r"lspci\b[^|\n]* -[a-zA-Z]*s ?['\"]?"
    r"((?:[0-9a-f]{4,8}:)?)([0-9a-f]{1,2}):([0-9a-f]{0,2})(\.[0-7])?",
    re.IGNORECASE,
)
# As a loop echoes it: `0000:17:00.0`, or `== GPU 2 (17:00.0) ==`.
_CAPTION = re.compile(rf"^[^\n:]{{0,20}}?:? ?\b({ADDRESS})[^\w\n]{{0,20}}$(?=\s*Lnk)", re.MULTILINE)


def stray_devices(text: str) -> Iterator[tuple[str | None, str]]:
    """Each device's lines, with its address where `lspci -s` or a caption gives that."""
    if not REGISTER.search(text):
        return
    is_waiting = False  # for the output of an earlier `lspci -s`, which may come first
    for output in _COMMAND.split(text):
        first, *captioned = _CAPTION.split(output)
        selected, links = _selected(first), _one_for_each_link(first)
        yield from _named(None if is_waiting and len(links) > 1 else selected, links)
        is_waiting = not links and (is_waiting or selected is not None)
        for address, lines in zip(captioned[::2], captioned[1::2], strict=True):
            yield from _named(normal_address(address), _one_for_each_link(lines))


def _named(address: str | None, links: list[str]) -> Iterator[tuple[str | None, str]]:
    return ((None if number else address, body) for number, body in enumerate(links))


def _selected(output: str) -> str | None:
    option = _SELECTED.search(output[:_LONGEST_COMMAND].partition("\n")[0])
    if option is None:
        return None
    domain, bus, slot, function = option.groups()
    return normal_address(f"{domain}{bus:0>2}:{slot:0>2}{function or '.0'}")


def _one_for_each_link(lines: str) -> list[str]:
    """lspci prints LnkCap and then LnkSta. Any other order joins two devices."""
    starts, previous = [], None
    for register in REGISTER.finditer(lines):
        if (previous, register[1]) != ("Cap", "Sta"):
            starts.append(register.start())
        previous = register[1]
    return [lines[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]
