"""The view of a `check-links` run."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST
from iopath_bench.core.record import Record
from iopath_bench.pcie.record import DeviceLink, PciTree
from iopath_bench.pcie.report.link_tree import link_tree
from iopath_bench.report.findings import findings_view, unfinished_headline
from iopath_bench.report.view import Block, Checklist, Facts, Heading, Headline, Item

_NO_LINK_LINES = ("links.denied", "links.not-shown")


def record_view(record: Record) -> Iterator[Block]:
    coverage = next((one for one in record.findings if one.id.startswith("links.")), None)
    if coverage is None or record.pci is None:
        yield unfinished_headline(record)
        return
    if record.complete:
        _, _, host = coverage.subject.partition(" on ")
        text = f"{host}: {coverage.message}" if host else coverage.message
        yield Headline(record.status, record.status.upper(), text)
    else:
        yield unfinished_headline(record)
    if coverage.id == "links.hosts":
        yield from _hosts_view(record, record.pci)
        return
    if coverage.fix:
        yield Facts([("Try", coverage.fix)])
    repeats = ("link.unknown",) if coverage.id in _NO_LINK_LINES else ()
    yield from findings_view(record, already_shown=(coverage.id, "links.judged", *repeats))
    yield from link_tree(record.links, record.pci, show_all=bool(record.settings.get("show_all")))
    is_live = record.source is None and any(link.current for link in record.links)
    if rows := [*[_sources(record.pci)] * is_live, *_watched(record.pci)]:
        yield Facts(rows)


def _hosts_view(record: Record, tree: PciTree) -> Iterator[Block]:
    """A line for each host, and a tree for each that did not pass."""
    hosts = [finding for finding in record.findings if finding.id == "links.host"]
    hosts.sort(key=lambda host: WORST_FIRST.index(host.status))
    yield Checklist([Item(host.status, host.status, host.subject, host.message) for host in hosts])
    yield from findings_view(record, already_shown=("links.hosts", "links.host", "links.judged"))
    show_all = bool(record.settings.get("show_all"))
    for host in hosts:
        if show_all or host.status != "pass":
            links = [link for link in record.links if link.host == host.subject]
            own = replace(tree, devices=[one for one in tree.devices if one.host == host.subject])
            if drawn := list(link_tree(links, own, show_all=show_all)):
                yield from (Heading(host.subject), *drawn)


def _sources(tree: PciTree) -> tuple[str, str]:
    read = units.series(source.replace("nvml", "NVML") for source in tree.sources)
    gaps = {
        "lspci": "lspci, as root, would add target speeds, ACS and payload sizes.",
        "udev": "libudev would add its device names.",
    }
    return "Read", " ".join([f"{read}.", *(gaps[one] for one in gaps if one not in tree.sources)])


def _watched(tree: PciTree) -> Iterator[tuple[str, str]]:
    if tree.watched_s:
        counted = sum(device.error_growth is not None for device in tree.devices)
        watched = f"{units.count(counted, 'device')} watched for {units.duration(tree.watched_s)}."
        yield "Errors", watched if counted else "not measured: no device here counts them."


def link_summary(link: DeviceLink | None) -> str:
    if link is not None and link.verdict == "no-link":
        return "no PCIe link of its own"
    if link is None or link.current is None:
        return "PCIe link not measured"
    usable = f", {units.bandwidth(link.path_bytes_per_s)}" if link.path_bytes_per_s else ""
    return f"{link.current}{usable}: {link.verdict}"
