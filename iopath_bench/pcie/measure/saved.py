"""What a saved text says of each host's links, from every tool whose output it holds."""

import re
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.paste import split_by_host
from iopath_bench.pcie.measure.appearances import fullest, how_much_it_tells
from iopath_bench.pcie.measure.kernel_log import devices_in_kernel_log, fallen_gpus
from iopath_bench.pcie.measure.lspci import one_for_each_machine, tree_of
from iopath_bench.pcie.measure.lspci.blocks import Document
from iopath_bench.pcie.measure.nvidia_smi import lost_gpu, parse_nvidia_smi
from iopath_bench.pcie.record import CAPTURE_COMMAND, PciDevice, PciTree, stand_in_address
from iopath_bench.system.gpu.error_log import parse_errors
from iopath_bench.system.record.gpu import Xid
from iopath_bench.system.record.pci import NVIDIA, bus_order, normal_address

LIMIT_BYTES = 200_000_000
CAPTURE_HINT = f"save it with `{CAPTURE_COMMAND} > lspci.txt`, unfiltered."
_DISPLAY = 0x03
# nvidia-bug-report.sh copies the logs of earlier boots as well.
_THIS_BOOT = re.compile(
    r"\n[ \t]*(?:(?:/usr)?/bin/)?(?:dmesg|journalctl -b -0):[ \t]*\n"
    r"(.*?)(?=\n_{20}|\n[ \t]*journalctl -b|\Z)",
    re.DOTALL,
)


@dataclass(frozen=True)
class SavedHost:
    name: str | None
    tree: PciTree
    xids: tuple[Xid, ...]
    earlier_xids: tuple[Xid, ...]
    """Those that a bug report's log of the current boot lacks."""
    is_one_machine: bool
    """For sure, so that a device which is listed twice was read twice."""


def read_saved(text: str, name: str) -> list[SavedHost]:
    parts, hosts = split_by_host(text), []
    for part in parts:
        machines = one_for_each_machine(part.text)
        for number, document in enumerate(machines, 1):
            host = part.host or ("unnamed host" if len(parts) > 1 else None)
            if len(machines) > 1:
                host = f"{host} (listing {number})" if host else f"listing {number}"
            xids, earlier_xids = _xids(document.text)
            hosts.append(
                SavedHost(host, _tree(document), xids, earlier_xids, part.is_of_one_machine)
            )
    devices = [device for host in hosts for device in host.tree.devices]
    if not any(map(_can_be_reported, devices)) and not any(host.xids for host in hosts):
        raise _refusal(name, text, hosts, devices)
    return hosts


def _tree(document: Document) -> PciTree:
    tree = tree_of(document) or PciTree(devices=[])
    if gpus := parse_nvidia_smi(document.text):
        tree = _with_gpus(tree, gpus)
    devices = {device.address: device for device in tree.devices}
    for logged in devices_in_kernel_log(document.text):
        listed = devices.get(logged.address)
        # The log tells of boot time alone, so any later reading outranks it.
        if listed is None or (not listed.current and listed.unreadable in ("not-shown", "denied")):
            devices[logged.address] = _in_place_of(listed, logged)
            tree = replace(tree, sources=tuple(dict.fromkeys([*tree.sources, "kernel-log"])))
    # A GPU that fell off the bus can go on showing a sound link.
    for address in fallen_gpus(_log_of_this_boot(document.text)):
        if address in devices and devices[address].current:
            lost = fullest([devices[address], lost_gpu(address)])
            devices[address] = replace(lost, parent=devices[address].parent)
    return replace(tree, devices=list(devices.values()))


def _with_gpus(tree: PciTree, gpus: PciTree) -> PciTree:
    devices = {one.address: one for one in tree.devices if normal_address(one.address)}
    cards = [card for card in gpus.devices if not normal_address(card.address)]
    for card in (card for card in gpus.devices if card not in cards):
        devices[card.address] = _with_card(devices.get(card.address), card)
    listed = sorted((at for at, one in devices.items() if _is_nvidia_gpu(one)), key=bus_order)
    cards.sort(key=lambda card: bus_order(card.address))
    was_cut = any(card.excerpt for card in gpus.devices if card not in cards)
    if len(cards) == len(listed) and not was_cut:
        # nvidia-smi numbers GPUs in the order of their addresses.
        cards = [replace(card, address=at) for card, at in zip(cards, listed, strict=True)]
    for card in cards:
        devices[card.address] = _with_card(devices.get(card.address), card)
    known = {(one.current, one.advertised) for one in gpus.devices}
    free = (address for address in map(stand_in_address, count()) if address not in devices)
    unnamed = [
        replace(one, address=next(free))
        for one in tree.devices
        if not normal_address(one.address) and (one.current, one.advertised) not in known
    ]
    is_complete = len(listed) >= len(gpus.devices) + gpus.missing_gpus
    return replace(
        tree,
        devices=[*devices.values(), *unnamed],
        sources=(*tree.sources, *gpus.sources),
        missing_gpus=0 if is_complete else gpus.missing_gpus,
    )


def _with_card(listed: PciDevice | None, card: PciDevice) -> PciDevice:
    if listed is None or how_much_it_tells(listed) < how_much_it_tells(card):
        return _in_place_of(listed, card)
    merged = fullest([card, listed])
    if card.under_load and card.current and listed.current:
        under_load = card.current.width == listed.current.width
        return replace(merged, current=card.current, under_load=True) if under_load else merged
    return merged


def _in_place_of(listed: PciDevice | None, reading: PciDevice) -> PciDevice:
    """It has no parent, so lspci's ports are not compared with another tool's figures."""
    return reading if listed is None else fullest([listed, reading])


def _is_nvidia_gpu(device: PciDevice) -> bool:
    return device.vendor_id == NVIDIA and (device.class_code or 0) >> 8 == _DISPLAY


def _log_of_this_boot(text: str) -> str:
    logs = _THIS_BOOT.findall(text) if "NVRM" in text else None  # for speed
    return "\n".join(logs) if logs else text


def _xids(text: str) -> tuple[tuple[Xid, ...], tuple[Xid, ...]]:
    if "Xid" not in text:
        return (), ()
    current = parse_errors(_log_of_this_boot(text))
    seen = {(xid.address, xid.code) for xid in current}
    return current, tuple(xid for xid in parse_errors(text) if (xid.address, xid.code) not in seen)


def _can_be_reported(device: PciDevice) -> bool:
    """A lone register of nobody knows what is not enough."""
    return bool(normal_address(device.address) or device.class_code or not device.excerpt)


def _refusal(name: str, text: str, hosts: list[SavedHost], devices: list[PciDevice]) -> InputError:
    if excerpts := [device.excerpt for device in devices if device.excerpt]:
        shown = [one.shows for one in excerpts if one.shows]
        example = f" ({max(shown, key=lambda words: 'downgraded' in words)})" if shown else ""
        lacks = units.series(sorted({line for one in excerpts for line in one.lacks}))
        problem = (
            f"has link lines{example}, but lacks {lacks} and the lines that say which device "
            "each belongs to"
        )
    elif re.search(r"NVIDIA-SMI|NVSMI LOG|nvidia-smi|pcie\.link", text):
        problem = "has none of the link figures that `nvidia-smi -q` prints under GPU Link Info"
    else:
        problem = (
            "is not the output of `lspci -vv` or `nvidia-smi -q`, and has none of the kernel's "
            '"available PCIe bandwidth" lines'
        )
    where = f" (from {hosts[0].name})" if len(hosts) == 1 and hosts[0].name else ""
    return InputError(f"{name}{where} {problem}.", CAPTURE_HINT)
