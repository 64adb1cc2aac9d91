"""What a saved text says of each host's links, from every tool whose output it holds."""

import re
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.paste import split_by_host
from iopath_bench.core.textfile import display_name, read_text
from iopath_bench.pcie.devices import BRIDGE, DISPLAYS
from iopath_bench.pcie.measure.kernel_log import fallen_gpus, parse_kernel_log
from iopath_bench.pcie.measure.lspci import parse_lspci
from iopath_bench.pcie.measure.nvidia_smi import parse_nvidia_smi
from iopath_bench.pcie.measure.sightings import fullest, how_much_it_tells, lost_gpu
from iopath_bench.pcie.record import CAPTURE_COMMAND, PciDevice, PciTree, SavedHost
from iopath_bench.system.gpu.error_log import parse_errors
from iopath_bench.system.record.pci import NVIDIA, bus_order, normal_address

_LIMIT_BYTES = 200_000_000
_HINT = f"save it with `{CAPTURE_COMMAND} > lspci.txt`, unfiltered."
# nvidia-bug-report.sh copies the logs of earlier boots as well.
_THIS_BOOT = re.compile(
    r"\n[ \t]*(?:(?:/usr)?/bin/)?(?:dmesg|journalctl -b -0):[ \t]*\n"
    r"(.*?)(?=\n_{20}|\n[ \t]*journalctl -b|\Z)",
    re.DOTALL,
)


def read_saved(source: str | Path) -> list[SavedHost]:
    text = read_text(source, limit_bytes=_LIMIT_BYTES, hint=_HINT)
    parts, hosts = split_by_host(text), []
    for part in parts:
        name = part.host or ("unnamed host" if len(parts) > 1 else None)
        machines = parse_lspci(part.text)
        for number, (own, tree) in enumerate(machines, 1):
            listing = f"{name} (listing {number})" if name else f"listing {number}"
            own_name = listing if len(machines) > 1 else name
            hosts.append(_host(own_name, own, tree, part.is_of_one_machine))
    devices = [device for host in hosts for device in host.tree.devices]
    # A lone register of nobody knows what is not enough.
    is_enough = any(normal_address(d.address) or d.class_code or not d.excerpt for d in devices)
    if not (is_enough or any(host.errors for host in hosts)):
        where = f" (from {hosts[0].name})" if len(hosts) == 1 and hosts[0].name else ""
        raise InputError(f"{display_name(source)}{where} {_what_it_lacks(text, devices)}.", _HINT)
    return hosts


def _host(name: str | None, text: str, tree: PciTree, is_one_machine: bool) -> SavedHost:
    this_boot = "\n".join(_THIS_BOOT.findall(text)) or text
    tree, errors = _with_nvidia_smi(tree, parse_nvidia_smi(text)), parse_errors(this_boot)
    seen = {(one.address, one.code) for one in errors}
    return SavedHost(
        name=name,
        tree=_with_kernel_log(tree, text, fallen_gpus(this_boot)),
        errors=errors,
        earlier_errors=tuple(e for e in parse_errors(text) if (e.address, e.code) not in seen),
        is_one_machine=is_one_machine,
    )


def _with_nvidia_smi(tree: PciTree, smi: PciTree) -> PciTree:
    devices = {one.address: one for one in tree.devices if one.address}
    addressed = [card for card in smi.devices if normal_address(card.address)]
    numbered = [card for card in smi.devices if card not in addressed]
    devices |= {card.address: _with_card(devices.get(card.address), card) for card in addressed}
    gpus = [at for at, d in devices.items() if d.vendor_id == NVIDIA and d.class_code in DISPLAYS]
    for card in _matched_by_order(numbered, gpus, addressed):
        devices[card.address] = _with_card(devices.get(card.address), card)
    nameless = _new_links(tree.devices, [*devices.values(), *smi.devices])
    free_numbers = (f"#{number}" for number in count() if f"#{number}" not in devices)
    shows_every_gpu = len(gpus) >= len(smi.devices) + smi.missing_gpus
    return replace(
        tree,
        devices=[*devices.values(), *(replace(d, address=next(free_numbers)) for d in nameless)],
        sources=tree.sources + smi.sources,
        missing_gpus=0 if shows_every_gpu else smi.missing_gpus,
    )


def _matched_by_order(
    numbered: list[PciDevice], addresses: list[str], addressed: list[PciDevice]
) -> list[PciDevice]:
    """nvidia-smi numbers GPUs in the order of their addresses. In doubt, they keep the numbers."""
    numbered = sorted(numbered, key=lambda card: bus_order(card.address))
    # In a listing with addresses, a GPU with none may be what a cut has left of another.
    has_a_blank = any(card.excerpt and not card.excerpt.shows for card in numbered)
    may_be_cut = addressed and (has_a_blank or any(card.excerpt for card in addressed))
    if may_be_cut or len(numbered) != len(addresses):
        return numbered
    pairs = zip(numbered, sorted(addresses, key=bus_order), strict=True)
    return [replace(card, address=address) for card, address in pairs]


def _new_links(listed: list[PciDevice], named: list[PciDevice]) -> list[PciDevice]:
    """Those with no address that repeat no device's. A port is never judged, so does not count."""
    judged = [one for one in named if one.class_code != BRIDGE]
    known = {(one.current, end) for one in judged for end in (one.advertised, None)}
    known |= {(None, one.advertised) for one in judged}
    return [one for one in listed if not one.address and (one.current, one.advertised) not in known]


def _with_card(listed: PciDevice | None, card: PciDevice) -> PciDevice:
    """Where the card wins it has no parent, so no port is compared with another tool's figures."""
    if listed is None:
        return card
    both = fullest(card, listed)
    is_as_wide = card.current and listed.current and card.current.width == listed.current.width
    if card.under_load and is_as_wide and how_much_it_tells(listed) >= how_much_it_tells(card):
        return replace(both, current=card.current, under_load=True)
    return both


def _with_kernel_log(tree: PciTree, text: str, fallen: list[str]) -> PciTree:
    devices = {device.address: device for device in tree.devices}
    for logged in parse_kernel_log(text):
        listed = devices.get(logged.address)
        # The log tells of boot time alone, so any later reading outranks it.
        if listed is None or (not listed.current and listed.unreadable in ("not-shown", "denied")):
            devices[logged.address] = fullest(listed, logged) if listed else logged
            tree = replace(tree, sources=tuple(dict.fromkeys([*tree.sources, "kernel-log"])))
        elif listed.current and listed.address in fallen:  # it can go on showing a sound link
            lost = fullest(listed, lost_gpu(listed.address))
            devices[listed.address] = replace(lost, parent=listed.parent)
    return replace(tree, devices=list(devices.values()))


def _what_it_lacks(text: str, devices: list[PciDevice]) -> str:
    if excerpts := [device.excerpt for device in devices if device.excerpt]:
        shown = [one.shows for one in excerpts if one.shows]
        example = f" ({max(shown, key=lambda words: 'downgraded' in words)})" if shown else ""
        lacks = units.series(sorted({line for one in excerpts for line in one.lacks}))
        return (
            f"has link lines{example}, but lacks {lacks} and the lines that say which device "
            "each belongs to"
        )
    if re.search(r"NVIDIA-SMI|NVSMI LOG|nvidia-smi|pcie\.link", text):
        return "has none of the link figures that `nvidia-smi -q` prints under GPU Link Info"
    return (
        "is not the output of `lspci -vv` or `nvidia-smi -q`, and has none of the kernel's "
        '"available PCIe bandwidth" lines'
    )
