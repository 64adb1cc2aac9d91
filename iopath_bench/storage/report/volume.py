"""What lies under a path."""

from collections.abc import Iterator

from iopath_bench.core import redaction, units
from iopath_bench.core.record import Record
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pcie.report.links import link_summary
from iopath_bench.report.view import Block, Facts, Node, Tree
from iopath_bench.system.record.volume import Layer, Volume

_WITHOUT_DRIVES = {
    "network": "over the network",
    "fuse": "through a FUSE program",
    "memory": "in memory",
}


def volume_view(record: Record, extra_rows: list[tuple[str, str]]) -> Iterator[Block]:
    volume = record.volume
    if rows := [*(_volume_rows(volume) if volume else ()), *extra_rows]:
        yield Facts(rows)
    if volume and volume.layers:
        links = {link.address: link for link in record.links}
        yield Tree(["under it", "size", "link"], [_node(layer, links) for layer in volume.layers])


def disk_summary(record: Record) -> str:
    volume = record.volume
    if volume is None:
        return "unknown"
    links = {link.address: link for link in record.links}
    drives = [
        f"{drive.name} ({drive.detail or drive.transport or 'drive'}; {_link(drive, links)})"
        for drive in volume.drives
    ]
    return f"{_mount(volume)}, on {', '.join(drives)}" if drives else _mount(volume)


def _mount(volume: Volume) -> str:
    text = f"{volume.filesystem} at {volume.mount_point}"
    if volume.drives:
        return text
    source = redaction.mount_source(volume.source, volume.filesystem)  # 0.1.0 could save a password
    return f"{text}, from {source} {_WITHOUT_DRIVES.get(volume.medium, '')}".strip()


def _volume_rows(volume: Volume) -> Iterator[tuple[str, str]]:
    yield "Mount", f"{_mount(volume)} ({', '.join(volume.options)})"
    if volume.link_bytes_per_s:
        yield "Links", f"carry up to {units.bandwidth(volume.link_bytes_per_s)}"
    read_ahead = volume.read_ahead_bytes
    kernel = [f"read-ahead {'unknown' if read_ahead is None else f'{read_ahead // 1024:,} KiB'}"]
    if pages := volume.huge_pages:
        kernel.append(f"transparent huge pages {pages.transparent or 'unknown'}")
        if pages.reserved_bytes:
            kernel.append(f"{units.size(pages.reserved_bytes)} of huge pages reserved")
    yield "Kernel", ", ".join(kernel)


def _node(layer: Layer, links: dict[str, DeviceLink]) -> Node:
    kind = layer.transport or layer.kind
    label = " ".join(filter(None, (layer.name, None if kind == layer.name else kind, layer.detail)))
    link = links.get(layer.pci_address or "")
    cells = [
        units.size(layer.size_bytes) if layer.size_bytes else "",
        _link(layer, links) if layer.kind == "drive" else "",
    ]
    below = [_node(one, links) for one in layer.below]
    return Node(label, cells, link.status if link else None, below)


def _link(drive: Layer, links: dict[str, DeviceLink]) -> str:
    link = links.get(drive.pci_address or "")
    text = link_summary(link)
    if link and link.current:
        text = f"{link.address} {text}"
    if drive.sata_bytes_per_s:
        return f"SATA port {units.bandwidth(drive.sata_bytes_per_s)}; controller: {text}"
    return text
