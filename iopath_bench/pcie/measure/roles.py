"""Works out which way a bridge's link leads, where the source does not say."""

from collections import defaultdict

from msgspec.structs import replace

from iopath_bench.pcie.record import BRIDGE_CLASS, PciDevice, Role


def with_roles(devices: list[PciDevice]) -> list[PciDevice]:
    """From the top down, ports that lead down alternate with switches' uplinks."""
    known = {device.address: device for device in devices}
    children: dict[str | None, list[PciDevice]] = defaultdict(list)
    for device in devices:
        children[device.parent if device.parent in known else None].append(device)
    pending = list(children[None])
    while pending:
        device = pending.pop()
        if device.class_code == BRIDGE_CLASS and device.role == "endpoint":
            role = _role(device, known.get(device.parent or ""), children)
            known[device.address] = replace(device, role=role)
        pending += children[device.address]
    return list(known.values())


def _role(
    bridge: PciDevice, parent: PciDevice | None, children: dict[str | None, list[PciDevice]]
) -> Role:
    if parent is not None:
        return "upstream-port" if parent.is_port else "downstream-port"
    # A guest can be given a switch with no root port above it. Its devices are then an even
    # number of levels down.
    level, depth = children[bridge.address], 1
    while level and not any(one.current and one.class_code != BRIDGE_CLASS for one in level):
        level, depth = [child for one in level for child in children[one.address]], depth + 1
    return "upstream-port" if level and depth % 2 == 0 else "root-port"
