"""The view of an `audit`."""

from collections.abc import Iterator

from iopath_bench.audit.record import Check
from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pcie.report.link_tree import link_tree
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.report.feed import measurements_view
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Block, Checklist, Facts, Heading, Headline, Item, Table
from iopath_bench.storage.report.storage import results_table
from iopath_bench.storage.report.volume import volume_view
from iopath_bench.system.record.gpu import GpuHealth
from iopath_bench.traits import traits_of, versions_of

_OUTCOMES = {
    "not-applicable": "n/a",
    "not-installed": "not run",
    "not-run": "not run",
    "off": "off",
}
_UNCHECKED = {
    "gpu.xids-unread": "Xid errors unread",
    "links.speed-unchecked": "link speed unchecked",
}


def record_view(record: Record) -> Iterator[Block]:
    yield _headline(record) if record.complete else unfinished_headline(record)
    yield from checks_view(record)
    yield from findings_view(record, already_shown=("feed.starvation",))
    yield from details_view(record)


def details_view(record: Record) -> Iterator[Block]:
    if isinstance(record.feed, Feed) and record.feed.trials:
        yield Heading(f"Feeding {record.feed.model}")
        yield from measurements_view(record, record.feed)
    if record.pci and (tree := list(link_tree(record.links, record.pci, show_all=False))):
        yield from (Heading("PCIe links"), *tree)
    if record.gpu_driver and record.gpu_driver.cards:
        yield from (Heading("GPUs"), _gpu_table(record.gpu_driver.cards))
    if record.storage:
        yield from (Heading("Storage"), results_table(record.storage), *volume_view(record, []))
    if record.machine:
        yield from (Heading("Host"), Facts(list(_host_rows(record))))


def checks_view(record: Record) -> Iterator[Block]:
    if record.checks:
        yield Checklist(list(map(_item, record.checks)))


def _headline(record: Record) -> Headline:
    host = record.machine.hostname if record.machine else "this node"
    return Headline(
        record.status, record.status.upper(), f"{host} {_verdict(record)}{gaps(record)}."
    )


def _verdict(record: Record) -> str:
    names = units.series([str(one.name) for one in record.checks if one.status == record.status])
    no_gpu = find(record, "node.no-gpu")
    if record.status in ("pass", "warn"):
        fit = "has no GPU, and is fit to deploy as a CPU node" if no_gpu else "is fit to deploy"
        warnings = f", with warnings from {names or 'its baseline'}"
        return fit + (warnings if record.status == "warn" else "")
    reasons = ["it has no GPU"] if no_gpu and not no_gpu.advisory else []
    as_what = " as a node with no GPU" if no_gpu and no_gpu.advisory else ""
    if record.status == "fail":
        reasons += [f"it fails {names}"] if names else []
        return f"is not fit to deploy{as_what}: {', and '.join(reasons)}"
    if names or find(record, "gpu.unlisted", "node.gpus-unknown"):
        reasons.append(f"{names or 'its GPUs'} could not be checked in full")
    elif not reasons:
        reasons.append("no check applies")
    return f"could not be judged{as_what}: {', and '.join(reasons)}"


def gaps(record: Record) -> str:
    """What the verdict does not cover, in brackets."""
    notes = [note for finding_id, note in _UNCHECKED.items() if find(record, finding_id)]
    notes += [
        f"{check.name} not run, as {check.summary.rstrip('.')}"
        for check in record.checks
        if check.outcome == "not-installed"
    ]
    if off := [str(check.name) for check in record.checks if check.outcome == "off"]:
        notes.append(f"{units.series(off)} left out")
    return f" ({'; '.join(notes)})" if notes else ""


def _item(check: Check) -> Item:
    label = _OUTCOMES.get(check.outcome) or str(check.status)
    return Item(check.status, label, check.name, check.summary)


def _gpu_table(cards: tuple[GpuHealth, ...]) -> Table:
    def memory_errors(card: GpuHealth) -> str:
        counts = (card.corrected_errors, card.uncorrected_errors)
        if card.has_ecc_on is False:
            return "ECC off"
        return " / ".join(or_dash(units.number, count) for count in counts)

    rows = [
        [
            card.address or "unknown",
            or_dash(lambda degrees: f"{degrees:.0f} °C", card.temperature_c),
            or_dash(lambda state: f"P{state}", card.power_state),
            or_dash(lambda watts: f"{watts:.0f} W", card.power_limit_w),
            "-" if card.nvlinks is None else f"{card.active_nvlinks} of {card.nvlinks}",
            memory_errors(card),
            "lost" if card.is_lost else card.serial or "-",
        ]
        for card in cards
    ]
    return Table(
        ["at rest", "temp.", "state", "limit", "NVLinks", "ECC fixed / not", "serial"], rows
    )


def _host_rows(record: Record) -> Iterator[tuple[str, str]]:
    traits = traits_of(record)
    yield "CPU", traits["CPU"].text
    if "GPUs" in traits:
        yield "GPUs", traits["GPUs"].text
    if record.host and record.host.shared_memory_bytes:
        yield "/dev/shm", units.size(record.host.shared_memory_bytes)
    yield "Versions", ", ".join(f"{name} {text}" for name, text in versions_of(record).items())
