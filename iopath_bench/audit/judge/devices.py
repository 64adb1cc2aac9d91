"""Are the expected GPUs, drives and NICs there, on the expected links?"""

import re
from collections.abc import Iterator

from iopath_bench.audit.judge.outcomes import Judged, NotApplicable, against_floor
from iopath_bench.audit.judge.presence import gpus_on_the_bus
from iopath_bench.audit.settings import AuditSettings, Expectations, ExpectedDevices
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.inventory import NOUNS, Part, parts_of
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.system.record.pci import Link, normal_address

_NAMELESS = re.compile(r"^$|\bDevice [0-9a-f]{4}\b")  # as pci.ids leaves a newer device


def judge(record: Record, settings: AuditSettings, _: list[Finding]) -> Judged | NotApplicable:
    expect, floors = settings.expect, settings.expect.at_least
    counts = [
        units.count(len(parts), noun)
        for kind, noun in NOUNS.items()
        if (parts := parts_of(record, kind))
    ]
    found = units.series(counts) or "no GPU, NVMe drive or fast NIC"
    sizes = floors.cpus or floors.memory_bytes or floors.gpu_memory_bytes
    expects_devices = any(wanted.count for wanted in expect.devices.values())
    if not (expects_devices or expect.separate_root_ports or sizes):
        return NotApplicable(f"found {found}; no profile or --baseline says what to expect.")
    findings = list(_sizes(record, expect))
    for wanted in expect.devices.values():
        findings += _presence(parts_of(record, wanted.kind), wanted)
    if expect.separate_root_ports:
        findings += _shared_root_ports(record)
    return Judged(f"found {found}.", list(dict.fromkeys(findings)))


def _gpus(record: Record) -> list[Part]:
    gpus = gpus_on_the_bus(record)
    return [part for part in parts_of(record, "gpu") if part.device in gpus]


def _presence(parts: list[Part], wanted: ExpectedDevices) -> Iterator[Finding]:
    fitting = [part for part in parts if _fits(part, wanted)]
    others = [part for part in parts if part not in fitting]
    nameless = [part for part in others if not wanted.pci_id and _NAMELESS.search(part.link.name)]
    if len(fitting) + len(nameless) < wanted.count:
        yield _missing(wanted, fitting, others)
    elif len(fitting) < wanted.count:
        yield Finding(
            "devices.nameless",
            "unknown",
            f"{NOUNS[wanted.kind]}s ({wanted.name})",
            f"this machine has no name for {nameless[0].link.name}.",
            "run `update-pciids`, or expect it by pci_id.",
        )
    if wanted.link:
        link = Link.parse(wanted.link)
        short = [part for part in fitting if not part.link.carries(link)]
        # A spare device on a lesser link, such as a boot drive, is no fault.
        if len(fitting) - len(short) < wanted.count:
            usual = [part for part in short if _is_usual(part, wanted)]
            yield from (short_link("devices.slow-link", part, link) for part in usual or short)


def _fits(part: Part, wanted: ExpectedDevices) -> bool:
    if wanted.pci_id and part.pci_id:
        return part.pci_id == wanted.pci_id.lower()
    if wanted.name:
        return wanted.name.casefold() in part.link.name.casefold()
    return not wanted.pci_id


def _is_usual(part: Part, wanted: ExpectedDevices) -> bool:
    return part.link.address in map(normal_address, wanted.usual_addresses)


def _missing(wanted: ExpectedDevices, fitting: list[Part], others: list[Part]) -> Finding:
    model = wanted.name or wanted.pci_id
    message = f"found {len(fitting)} of the {wanted.count} expected."
    present = {part.link.address for part in fitting}
    gaps = [one for one in wanted.usual_addresses if normal_address(one) not in present]
    if gaps and len(gaps) == wanted.count - len(fitting):  # or this node numbers its buses anew
        message += f" There is none at {units.series(gaps)}."
    if others:
        message += f" There is also: {', '.join(sorted({part.link.name for part in others}))}."
    return Finding(
        "devices.missing",
        "fail",
        f"{NOUNS[wanted.kind]}s" + (f" ({model})" if model else ""),
        message,
        "check it against the order. If the device is fitted, reseat it, and see `dmesg`.",
    )


def short_link(finding_id: str, part: Part, wanted: Link) -> Finding:
    subject, carried = f"{NOUNS[part.link.kind]} {part.link.address}", part.link.path_bytes_per_s
    if carried is None:
        message = f"{wanted} or better is expected, and its link cannot be seen from here."
        return Finding(finding_id, "unknown", subject, message)
    return Finding(
        finding_id,
        "fail",
        subject,
        f"its path carries {units.bandwidth(carried)}, where {wanted} "
        f"({units.bandwidth(wanted.bytes_per_s)}) or better is expected.",
        "`iopath check-links` shows whether the device, its slot or a fault limits it.",
    )


def _sizes(record: Record, expect: Expectations) -> Iterator[Finding]:
    machine, floors = record.machine, expect.at_least
    assert machine is not None
    yield from against_floor(
        "devices.few-cpus",
        "CPUs",
        machine.cpu_count,
        floors.cpus,
        units.number,
        "look for an empty socket, or for cores or SMT switched off in the firmware.",
    )
    yield from against_floor(
        "devices.little-memory",
        "memory",
        machine.memory_bytes,
        floors.memory_bytes,
        units.size,
        "look for a module that is missing, or that the firmware has switched off.",
    )
    sizes = {gpu.address: gpu.memory_bytes for gpu in machine.gpus or ()}
    for part in _gpus(record):
        yield from against_floor(
            "devices.little-gpu-memory",
            f"GPU {part.link.address}",
            sizes.get(part.link.address),
            floors.gpu_memory_bytes,
            lambda size: f"{units.size(size)} of memory",
            "check the card's model against the order.",
        )


def _shared_root_ports(record: Record) -> Iterator[Finding]:
    topology = Topology(record.pci.devices if record.pci else [])

    def root_port(part: Part) -> str | None:
        above = topology.ancestors(part.device)
        return next((port.address for port in above if port.role == "root-port"), None)

    gpus = {root_port(part): part for part in _gpus(record)}
    for drive in parts_of(record, "nvme") if gpus else ():
        port, subject = root_port(drive), f"NVMe drive {drive.link.address}"
        if port is None or None in gpus:
            yield Finding(
                "devices.shared-root-port",
                "unknown",
                subject,
                "the root ports are hidden here, so whether it shares one is not known.",
                "audit the host, or set separate_root_ports = false in a profile.",
            )
        elif port in gpus:
            yield Finding(
                "devices.shared-root-port",
                "fail",
                subject,
                f"it shares root port {port} with GPU {gpus[port].link.address}.",
                "move it to a port of its own; if this is the server's design, set "
                "separate_root_ports = false in a profile.",
            )
