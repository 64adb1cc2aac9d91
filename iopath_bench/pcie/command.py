from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core.errors import InputError
from iopath_bench.core.findings import WORST_FIRST, Finding
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.textfile import display_name, read_text
from iopath_bench.pcie.judge.copies import copy_findings
from iopath_bench.pcie.judge.coverage import coverage_findings, scope_findings
from iopath_bench.pcie.judge.findings import link_findings, silent_ports
from iopath_bench.pcie.judge.hosts import (
    as_recovered,
    from_an_earlier_boot,
    host_findings,
    led_by_xids,
    on_host,
)
from iopath_bench.pcie.judge.placement import placement_findings
from iopath_bench.pcie.judge.stability import stability_findings
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.measure.saved import CAPTURE_HINT, LIMIT_BYTES, SavedHost, read_saved
from iopath_bench.pcie.record import DeviceLink, PciTree
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.system.gpu.error_log import error_findings
from iopath_bench.system.run import Listener, Run, recording


def check_links(
    source: str | Path | None = None,
    *,
    sysfs: str | Path | None = None,
    show_all: bool | None = None,
    under_load: bool | None = None,
    watch_s: float | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """Does every GPU, NVMe drive and NIC have the link it should?

    It judges this machine, or a copy of /sys in `sysfs`, or the text in `source`: what
    `lspci -vv`, `nvidia-smi -q` or the kernel printed, on one host or many.
    """
    flags = {"show_all": show_all, "under_load": under_load, "watch_s": watch_s}
    settings = load_profile(profile, links=flags).links
    _refuse_conflicts(source, sysfs, under_load, watch_s)
    saved = source if source is not None else sysfs
    name = None if saved is None else display_name(saved)
    with recording("check-links", settings, listener, source=name) as run:
        if source is None:
            # Imported only now: judging saved text needs neither NVML nor a worker.
            from iopath_bench.pcie.observe import observe

            observe(run, sysfs, settings, lambda tree: _judge(run, tree, settings))
        else:
            text = read_text(source, limit_bytes=LIMIT_BYTES, hint=CAPTURE_HINT)
            _judge_saved(run, read_saved(text, display_name(source)), settings)
    return run.record


def _refuse_conflicts(
    source: object, sysfs: object, under_load: bool | None, watch_s: float | None
) -> None:
    if source is not None and sysfs is not None:
        raise InputError("--from and --sysfs each name a whole machine.", "give only one.")
    if (under_load and (source, sysfs) != (None, None)) or (watch_s and source is not None):
        flag = "--under-load" if under_load else "--watch"
        raise InputError(f"{flag} needs the machine itself.", "run it there, with no saved source.")


def _judge(run: Run, tree: PciTree, settings: LinkSettings) -> None:
    links, findings = _judged(tree, Topology(tree.devices, settings.wired_lanes), settings)
    run.record.pci, run.record.links = tree, links
    run.add(findings)


def _judge_saved(run: Run, hosts: list[SavedHost], settings: LinkSettings) -> None:
    devices, links, by_host = [], [], {}
    for host in hosts:
        own = [replace(device, host=host.name) for device in host.tree.devices]
        topology = Topology(own, settings.wired_lanes)
        own_links, findings = _judged(host.tree, topology, settings)
        if host.is_one_machine:
            findings = as_recovered(findings)
        findings += scope_findings(host.tree, topology)
        findings += error_findings(host.xids)
        findings += from_an_earlier_boot(error_findings(host.earlier_xids))
        devices += own
        links += own_links
        by_host[host.name or ""] = on_host(host.name, led_by_xids(findings))
    if len(hosts) > 1:
        run.add(host_findings(by_host, links))
        # Worst last, so that a script that keys the links by address keeps the fault.
        links.sort(key=lambda link: -WORST_FIRST.index(link.status or "pass"))
    run.add(finding for findings in by_host.values() for finding in findings)
    trees = [host.tree for host in hosts]
    run.record.links = links
    run.record.pci = PciTree(
        devices=devices,
        sources=tuple(dict.fromkeys(source for tree in trees for source in tree.sources)),
        cut_off=any(tree.cut_off for tree in trees),
        lacks_buses=any(tree.lacks_buses for tree in trees),
        missing_gpus=sum(tree.missing_gpus for tree in trees),
    )


def _judged(
    tree: PciTree, topology: Topology, settings: LinkSettings
) -> tuple[list[DeviceLink], list[Finding]]:
    links = judge_links(topology, tree.copies)
    return links, [
        *coverage_findings(tree, links),
        *link_findings(topology, links),
        *(() if tree.cut_off or tree.lacks_buses else silent_ports(topology)),
        *copy_findings(tree.copies, links, settings),
        *stability_findings(topology.essential_hops, tree.watched_s, settings),
        *placement_findings(topology),
    ]
