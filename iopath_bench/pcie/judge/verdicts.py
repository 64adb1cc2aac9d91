"""Each device's verdict, and the bandwidth of its whole path to the CPU."""

from msgspec.structs import replace

from iopath_bench.core.findings import Status
from iopath_bench.pcie.devices import is_essential, kind_of
from iopath_bench.pcie.judge.hops import faulty_hop_above, narrowest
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
    judged = (device for device in topology.devices.values() if not device.is_port)
    return [_judge(device, topology, measured.get(device.address)) for device in judged]


def _judge(device: PciDevice, topology: Topology, measured: float | None) -> DeviceLink:
    link = DeviceLink(
        address=device.address,
        host=device.host,
        name=device.name,
        kind=kind_of(device),
        essential=is_essential(device),
        verdict="no-link",
        measured_bytes_per_s=measured,
    )
    if not (path := topology.path(device)):
        return link
    own, limit = path[0], narrowest(path)
    is_held_back = own.verdict not in ("unknown", "degraded") and own.carries and limit is not own
    verdict: Verdict = "upstream-limited" if is_held_back else own.verdict
    is_known = all(hop.carries for hop in path)
    return replace(
        link,
        verdict=verdict,
        status="fail" if is_held_back and faulty_hop_above(path) else _STATUS[verdict],
        current=own.device.current,
        capable=own.capable,
        judged_at=own.device.address,
        behind=path[1].device.address if len(path) > 1 else None,
        port=own.port.address if own.port else None,
        port_capable=own.offered or (own.expected if own.is_in_a_slower_slot else None),
        path_bytes_per_s=round(limit.bytes_per_s) if is_known else None,
        limited_by=limit.device.address if is_known else None,
        measured_fraction=measured / limit.bytes_per_s if measured and is_known else None,
        oversubscription=topology.oversubscription(own) if own.device is device else None,
    )
