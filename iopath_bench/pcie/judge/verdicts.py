"""Each device's verdict, and the bandwidth of its whole path to the CPU."""

from iopath_bench.core.findings import Status
from iopath_bench.pcie.judge import devices
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.record import DeviceLink, GpuCopy, PciDevice, Verdict

_STATUS: dict[Verdict, Status] = {
    "unknown": "unknown",
    "degraded": "fail",
    "upstream-limited": "warn",
    "slot-limited": "warn",
    "idle": "pass",
    "ok": "pass",
}


def judge_links(topology: Topology, copies: tuple[GpuCopy, ...] = ()) -> list[DeviceLink]:
    """Ports are left out: a link is judged from its lower end."""
    measured = {copy.address: copy.bytes_per_s for copy in copies}
    return [
        _judge(device, topology, measured.get(device.address))
        for device in topology.devices.values()
        if not device.is_port
    ]


def narrowest(path: list[Hop]) -> Hop | None:
    """Of equals, the one nearest the device."""
    known = [hop for hop in path if hop.carries]
    return min(known, key=lambda hop: hop.carries.bytes_per_s if hop.carries else 0, default=None)


def faulty_hop_above(path: list[Hop]) -> Hop | None:
    """The worst degraded uplink that carries less than the device's own link."""
    faulty = narrowest([hop for hop in path[1:] if hop.verdict == "degraded"])
    is_limiting = faulty and path[0].carries and narrowest([path[0], faulty]) is faulty
    return faulty if is_limiting else None


def _judge(device: PciDevice, topology: Topology, measured_bytes_per_s: float | None) -> DeviceLink:
    path = topology.path(device)
    name, kind, essential = device.name, devices.kind_of(device), devices.is_essential(device)
    if not path:
        return DeviceLink(
            address=device.address,
            host=device.host,
            name=name,
            kind=kind,
            essential=essential,
            verdict="no-link",
            measured_bytes_per_s=measured_bytes_per_s,
        )
    own, limit = path[0], narrowest(path)
    verdict = own.verdict
    if verdict not in ("unknown", "degraded") and own.carries and limit is not own:
        verdict = "upstream-limited"
    held_back_by_fault = verdict == "upstream-limited" and faulty_hop_above(path)
    carries = limit.carries if limit and all(hop.carries for hop in path) else None
    return DeviceLink(
        address=device.address,
        host=device.host,
        name=name,
        kind=kind,
        essential=essential,
        verdict=verdict,
        status="fail" if held_back_by_fault else _STATUS[verdict],
        current=own.device.current,
        capable=own.capable,
        judged_at=own.device.address,
        behind=path[1].device.address if len(path) > 1 else None,
        port=own.port.address if own.port else None,
        port_capable=own.offered or (own.expected if own.is_in_a_slower_slot else None),
        path_bytes_per_s=round(carries.bytes_per_s) if carries else None,
        limited_by=limit.device.address if limit and carries else None,
        measured_bytes_per_s=measured_bytes_per_s,
        measured_fraction=(
            measured_bytes_per_s / carries.bytes_per_s if measured_bytes_per_s and carries else None
        ),
        oversubscription=topology.oversubscription(own) if own.device is device else None,
    )
