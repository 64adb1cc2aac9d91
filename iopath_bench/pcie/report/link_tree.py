"""The devices as a tree: each under the switch whose uplink it shares, problems first."""

import re
from collections import defaultdict
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST
from iopath_bench.pcie.record import DeviceLink, PciDevice, PciTree
from iopath_bench.report.view import Block, Node, Tree

_KINDS = {"gpu": "GPU", "nvme": "NVMe", "nic": "NIC"}
_COMPANY_FORMS = re.compile(
    r",? (?:Corporation|Electronics|Technolog(?:y|ies)|Semiconductor|Inc\b\.?|Co\b\.?|Ltd\b\.?"
    r"|and subsidiaries|NVMe SSD Controller)|Advanced Micro Devices, Inc\. (?=\[)"
)
_MAX_LEVELS = 16


def link_tree(links: list[DeviceLink], tree: PciTree, *, show_all: bool) -> Iterator[Block]:
    shown = links if show_all else _those_that_matter(links)
    if shown:
        builder = _Builder(shown, {device.address: device for device in tree.devices})
        yield Tree(builder.header, builder.nodes(None), origin="CPU")


def _those_that_matter(links: list[DeviceLink]) -> list[DeviceLink]:
    """Each essential or degraded link once, and the switches above them."""
    by_address = {link.address: link for link in links}
    first: dict[str, DeviceLink] = {}
    for link in sorted(links, key=lambda link: not link.essential):
        if link.judged_at and (link.essential or link.verdict == "degraded"):
            first.setdefault(link.judged_at, link)
    wanted: set[str] = set()
    for link in first.values():
        address: str | None = link.address
        while address in by_address and address not in wanted:
            wanted.add(address)
            address = by_address[address].behind
    return [link for link in links if link.address in wanted]


class _Builder:
    def __init__(self, links: list[DeviceLink], devices: dict[str, PciDevice]) -> None:
        self._devices = devices
        self._below: dict[str | None, list[DeviceLink]] = defaultdict(list)
        shown = {link.address for link in links}
        for link in links:
            self._below[link.behind if link.behind in shown else None].append(link)
        self._has_copies = any(link.measured_bytes_per_s for link in links)
        self._has_numa = len({device.numa_node for device in devices.values()} - {None}) > 1
        self.header = [
            "device",
            *["NUMA"] * self._has_numa,
            "link",
            "usable",
            *["copied"] * self._has_copies,
            "verdict",
        ]

    def nodes(self, switch: str | None, level: int = 0) -> list[Node]:
        if level > _MAX_LEVELS:
            return []
        nodes = [self._node(link, level) for link in self._below[switch]]
        return sorted(nodes, key=_worst)

    def _node(self, link: DeviceLink, level: int) -> Node:
        device = self._devices.get(link.address) or PciDevice(address=link.address)
        kind = _KINDS.get(link.kind, "switch" if device.role == "upstream-port" else "")
        names = (link.address, kind, ",".join(device.kernel_names), _short(link.name))
        is_short = link.current and link.capable and link.current != link.capable
        shared = f", shared {link.oversubscription:.1f}:1" if link.oversubscription else ""
        cells = [
            *[_or_dash(device.numa_node)] * self._has_numa,
            f"{link.current} of {link.capable}" if is_short else _or_dash(link.current),
            _or_dash(link.path_bytes_per_s and units.bandwidth(link.path_bytes_per_s)),
            *[_copied(link)] * self._has_copies,
            link.verdict + shared,
        ]
        # A fault that holds nothing back is shown as its finding is.
        status = "warn" if link.status == "fail" and not link.essential else link.status
        children = self.nodes(link.address, level + 1)
        return Node(" ".join(filter(None, names)), cells, status, children)


def _worst(node: Node) -> int:
    own = WORST_FIRST.index(node.status or "pass")
    return min([own, *map(_worst, node.children)])


def _short(name: str) -> str:
    return _COMPANY_FORMS.sub("", name).replace("[AMD]", "AMD").replace("[AMD/ATI]", "AMD")


def _or_dash(value: object) -> str:
    return "-" if value is None else str(value)


def _copied(link: DeviceLink) -> str:
    if link.measured_bytes_per_s is None:
        return ""
    share = f" ({units.percent(link.measured_fraction)})" if link.measured_fraction else ""
    return units.bandwidth(link.measured_bytes_per_s) + share
