"""The tree of devices, as the hops that join each one to the CPU."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from iopath_bench.pcie import devices
from iopath_bench.pcie.judge import quirks
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import bus_order, normal_address


class Topology:
    def __init__(
        self, found: list[PciDevice], wired_lanes: Mapping[str, int] | None = None
    ) -> None:
        in_order = sorted(found, key=lambda device: bus_order(device.address))
        self.devices = {device.address: device for device in in_order}
        self._wired_lanes = {normal_address(at): n for at, n in (wired_lanes or {}).items()}
        self._first_function: dict[str, PciDevice] = {}
        self._gpu_behind: dict[str, PciDevice] = {}
        self._hops: dict[str, Hop] = {}
        for device in self.devices.values():
            if not device.is_port and not quirks.has_no_link(device):
                self._first_function.setdefault(self._link_key(device), device)
                if switch := self._own_switch(device):
                    self._gpu_behind[switch.address] = device

    def parent(self, device: PciDevice) -> PciDevice | None:
        return self.devices.get(device.parent or "")

    def ancestors(self, device: PciDevice) -> Iterator[PciDevice]:
        seen = {device.address}
        while (parent := self.parent(device)) and parent.address not in seen:
            seen.add(parent.address)
            yield (device := parent)

    def hop(self, device: PciDevice) -> Hop | None:
        """The link that joins the device to the rest: function 0's, or its card's switch's."""
        if device.is_port or quirks.has_no_link(device):
            return None
        first = self._first_function[self._link_key(device)]
        lower_end = self._own_switch(first) or first
        if lower_end.address not in self._hops:
            is_gpu = devices.kind_of(lower_end) == "gpu"
            gpu = lower_end if is_gpu else self._gpu_behind.get(lower_end.address)
            lanes = self._wired_lanes.get(first.address) or self._wired_lanes.get(lower_end.address)
            lanes = lanes or quirks.lanes_by_design(lower_end)
            self._hops[lower_end.address] = Hop(lower_end, self._port_above(lower_end), gpu, lanes)
        return self._hops[lower_end.address]

    def path(self, device: PciDevice) -> list[Hop]:
        """The device's own hop, then each one above it."""
        own = self.hop(device)
        if own is None:
            return []
        switches = (above for above in self.ancestors(own.device) if above.role == "upstream-port")
        return [own, *filter(None, map(self.hop, switches))]

    def hops_above(self, below: Iterable[PciDevice]) -> list[Hop]:
        return list(dict.fromkeys(hop for device in below for hop in self.path(device)))

    @cached_property
    def essentials(self) -> list[PciDevice]:
        """The GPUs, drives and fast NICs: one function for each of their links."""
        first: dict[str, PciDevice] = {}
        for device in filter(devices.is_essential, self.devices.values()):
            if hop := self.hop(device):
                first.setdefault(hop.device.address, device)
        return list(first.values())

    @cached_property
    def essential_hops(self) -> list[Hop]:
        return self.hops_above(self.essentials)

    @cached_property
    def essentials_by_uplink(self) -> dict[Hop, list[PciDevice]]:
        below: dict[Hop, list[PciDevice]] = defaultdict(list)
        for device in self.essentials:
            for uplink in self.path(device)[1:]:
                below[uplink].append(device)
        return dict(below)

    def oversubscription(self, uplink: Hop) -> float | None:
        """What two or more devices could ask of their switch's uplink, as a multiple of it."""
        below = map(self.hop, self.essentials_by_uplink.get(uplink, []))
        asks = [hop.bytes_per_s for hop in below if hop and hop.carries]
        return sum(asks) / uplink.bytes_per_s if len(asks) > 1 and uplink.carries else None

    def _port_above(self, device: PciDevice) -> PciDevice | None:
        parent = self.parent(device)
        return parent if parent and parent.is_port else None

    def _link_key(self, device: PciDevice) -> str:
        """Everything under one port shares its link. With no port in sight, one slot does."""
        port = self._port_above(device)
        if port:
            return port.address
        slot = device.address.partition(".")[0]
        # Unidentified functions may be ports, each with a link of its own.
        is_unsure = devices.is_unidentified(device)
        return f"{slot} {device.current} of {device.advertised}" if is_unsure else slot

    def _own_switch(self, device: PciDevice) -> PciDevice | None:
        if devices.kind_of(device) != "gpu" or device.unreadable:
            return None
        inner = self.parent(device)
        outer = self.parent(inner) if inner and inner.role == "downstream-port" else None
        if inner is None or outer is None or quirks.has_no_link(outer):
            return None
        return outer if quirks.is_own_switch(device, inner, outer) else None
