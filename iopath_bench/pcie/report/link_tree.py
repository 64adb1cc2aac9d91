"""The devices as a tree: each under the switch whose uplink it shares, problems first."""

import re
from collections import defaultdict
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST
from iopath_bench.pcie.record import DeviceLink, PciDevice, PciTree, one_for_each_link
from iopath_bench.report.view import Block, Node, Tree

_KINDS = {"gpu": "GPU", "nvme": "NVMe", "nic": "NIC"}
_COMPANY_FORMS = re.compile(
    r",? (?:Corporation|Electronics|Technolog(?:y|ies)|Semiconductor|Inc\b\.?|Co\b\.?|Ltd\b\.?"
    r"|and subsidiaries|NVMe SSD Controller)|Advanced Micro Devices, Inc\. (?=\[)"
)
_MAX_LEVELS = 16


def link_tree(links: list[DeviceLink], tree: PciTree, *, show_all: bool) -> Iterator[Block]:
    devices = {device.address: device for device in tree.devices}
    shown = {link.address: link for link in (links if show_all else _those_that_matter(links))}
    below: dict[str | None, list[DeviceLink]] = defaultdict(list)
    for link in shown.values():
        below[link.behind if link.behind in shown else None].append(link)
    has_numa = len({device.numa_node for device in tree.devices} - {None}) > 1
    has_copies = any(link.measured_bytes_per_s for link in shown.values())
    columns = [*["NUMA"] * has_numa, "link", "usable", *["copied"] * has_copies, "verdict"]

    def nodes(switch: str | None, level: int) -> list[Node]:
        found = []
        for link in below[switch] if level <= _MAX_LEVELS else ():
            device = devices.get(link.address) or PciDevice(address=link.address)
            cells = _cells(link, device)
            # A fault that holds nothing back is shown as its finding is.
            status = "warn" if link.status == "fail" and not link.essential else link.status
            children = nodes(link.address, level + 1)
            found.append(Node(cells["device"], [cells[one] for one in columns], status, children))
        return sorted(found, key=_worst)

    if shown:
        yield Tree(["device", *columns], nodes(None, 0), origin="CPU")


def _those_that_matter(links: list[DeviceLink]) -> list[DeviceLink]:
    """Each essential or degraded link once, and the switches above them."""
    behind, wanted = {link.address: link.behind for link in links}, set[str]()
    for link in one_for_each_link(links):
        address = link.address if link.essential or link.verdict == "degraded" else None
        while address and address not in wanted:
            wanted.add(address)
            address = behind.get(address)
    return [link for link in links if link.address in wanted]


def _cells(link: DeviceLink, device: PciDevice) -> dict[str, str]:
    kind = _KINDS.get(link.kind, "switch" if device.role == "upstream-port" else "")
    name = _COMPANY_FORMS.sub("", link.name).replace("[AMD]", "AMD").replace("[AMD/ATI]", "AMD")
    is_short = link.current and link.capable and link.current != link.capable
    copied, share = link.measured_bytes_per_s, link.measured_fraction
    of_usable = f" ({units.percent(share)})" if share else ""
    shared = f", shared {link.oversubscription:.1f}:1" if link.oversubscription else ""
    return {
        "device": " ".join(filter(None, (link.address, kind, ",".join(device.kernel_names), name))),
        "NUMA": "-" if device.numa_node is None else str(device.numa_node),
        "link": f"{link.current} of {link.capable}" if is_short else str(link.current or "-"),
        "usable": units.bandwidth(link.path_bytes_per_s) if link.path_bytes_per_s else "-",
        "copied": units.bandwidth(copied) + of_usable if copied else "",
        "verdict": link.verdict + shared,
    }


def _worst(node: Node) -> int:
    return min([WORST_FIRST.index(node.status or "pass"), *map(_worst, node.children)])
