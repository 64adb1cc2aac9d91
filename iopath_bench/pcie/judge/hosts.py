"""Judges one host's tree, or each host of a saved text by itself, where the worst counts."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST, Finding, overall_status, worst
from iopath_bench.pcie.judge import coverage
from iopath_bench.pcie.judge.findings import link_findings
from iopath_bench.pcie.judge.placement import placement_findings, silent_ports
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.traffic import copy_findings, error_counter_findings
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.record import DeviceLink, PciTree, SavedHost
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.system.gpu.error_log import error_findings

_MAX_NAMED = 4


class Judged(NamedTuple):
    tree: PciTree
    links: list[DeviceLink]
    findings: list[Finding]
    """The first is the verdict line."""


def judge_tree(tree: PciTree, settings: LinkSettings, *, is_saved: bool = False) -> Judged:
    topology = Topology(tree.devices, settings.wired_lanes)
    links = judge_links(topology, tree.copies)
    findings = [
        *coverage.coverage_findings(tree, links),
        *link_findings(topology, links),
        *(() if tree.cut_off or tree.lacks_buses else silent_ports(topology)),
        *copy_findings(tree.copies, links, settings),
        *error_counter_findings(topology.essential_hops, tree.watched_s, settings),
        *placement_findings(topology),
        *(coverage.scope_findings(tree, topology) if is_saved else ()),
    ]
    return Judged(tree, links, findings)


def judge_saved(hosts: list[SavedHost], settings: LinkSettings) -> Judged:
    judged = {host.name or "": _judge_host(host, settings) for host in hosts}
    trees = [one.tree for one in judged.values()]
    links = [link for one in judged.values() for link in one.links]
    findings = [finding for one in judged.values() for finding in one.findings]
    if len(hosts) > 1:
        findings[:0] = _summaries({name: one.findings for name, one in judged.items()}, links)
        # Worst last, so that a script that keys the links by address keeps the fault.
        links.sort(key=lambda link: -WORST_FIRST.index(link.status or "pass"))
    whole = PciTree(
        devices=[device for tree in trees for device in tree.devices],
        sources=tuple(dict.fromkeys(source for tree in trees for source in tree.sources)),
        cut_off=any(tree.cut_off for tree in trees),
        lacks_buses=any(tree.lacks_buses for tree in trees),
        missing_gpus=sum(tree.missing_gpus for tree in trees),
    )
    return Judged(whole, links, findings)


def _judge_host(host: SavedHost, settings: LinkSettings) -> Judged:
    devices = [replace(device, host=host.name) for device in host.tree.devices]
    tree, links, found = judge_tree(replace(host.tree, devices=devices), settings, is_saved=True)
    if host.is_one_machine:
        found = list(map(_as_recovered, found))
    errors = error_findings(host.errors)
    if gpus := dict.fromkeys(one.subject for one in errors if one.status == "fail"):
        # The verdict line must not read as if all were well.
        lead = f"{units.series(gpus, _MAX_NAMED)} logged an Xid error that needs a reset"
        found[0] = replace(found[0], message=f"{lead}; {found[0].message}")
    found += [*errors, *map(_of_an_earlier_boot, error_findings(host.earlier_errors))]
    on_host = f" on {host.name}" if host.name else ""
    return Judged(tree, links, [replace(one, subject=one.subject + on_host) for one in found])


def _as_recovered(finding: Finding) -> Finding:
    """Where both listings are of one machine, the later one tells how its link is now."""
    fix = "if it drops again, reseat it with its riser or cable."
    is_twice = finding.id == "link.listed-twice"
    return replace(finding, status="warn", fix=fix) if is_twice else finding


def _of_an_earlier_boot(finding: Finding) -> Finding:
    """The reboot that an error calls for may have cured it."""
    status = "warn" if finding.status == "fail" else finding.status
    message = f"{finding.message} The log of the current boot does not show it."
    return replace(finding, status=status, message=message)


def _summaries(by_host: dict[str, list[Finding]], links: list[DeviceLink]) -> Iterator[Finding]:
    """One for all the hosts, and then one for each."""
    statuses = {host: overall_status(findings) for host, findings in by_host.items()}
    groups = {one: [host for host in statuses if statuses[host] == one] for one in WORST_FIRST}
    counts = [f"{one} on {units.series(groups[one], _MAX_NAMED)}" for one in groups if groups[one]]
    message = f"{'; '.join(counts)}{coverage.unchecked_speeds(links)}."
    yield Finding("links.hosts", worst(statuses.values()), coverage.SUBJECT, message)
    for host, findings in by_host.items():
        yield Finding("links.host", statuses[host], host, findings[0].message)
