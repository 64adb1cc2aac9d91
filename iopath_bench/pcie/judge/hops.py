"""A hop: one physical link, between a port and the device or switch below it."""

import math
from dataclasses import dataclass
from functools import cached_property

from iopath_bench.pcie.devices import AMD_GRAPHICS
from iopath_bench.pcie.judge import quirks
from iopath_bench.pcie.record import PciDevice, Verdict
from iopath_bench.system.record.pci import Link

_MAX_IDLE_GTS = 5


@dataclass(frozen=True, eq=False)
class Hop:
    device: PciDevice
    """The lower end, whose registers are read."""
    port: PciDevice | None
    gpu: PciDevice | None
    """The GPU that this link leads to alone, and that may slow it down when idle."""
    wired_lanes: int | None = None
    """How many lanes the board has here, where that is known to be fewer than advertised."""

    @cached_property
    def capable(self) -> Link | None:
        """The device's own maximum, even where it has lowered LnkCap to match its slot."""
        own = self.device.advertised
        return own and Link(max(own.gts, self.device.supported_gts or 0), own.width)

    @cached_property
    def offered(self) -> Link | None:
        is_real = self.port and quirks.port_is_real(self.port, self.device.current)
        offered = self.port.advertised if self.port and is_real else None
        if self.wired_lanes and (end := offered or self.device.advertised):
            return Link(end.gts, min(end.width, self.wired_lanes))
        return offered

    @cached_property
    def expected(self) -> Link | None:
        """What the lesser end can do: a card in a smaller slot is placed badly, not broken."""
        # A GPU's LnkCap follows its slot and its power state. Anything else means what it says.
        is_free = self.gpu and not self.device.port_gts
        own = self.capable if is_free else self.device.advertised
        return own.limited_to(self.offered) if own and self.offered else own

    @property
    def is_narrow(self) -> bool:
        current, expected = self.device.current, self.expected
        return bool(current and expected and current.width < expected.width)

    @property
    def is_in_a_slower_slot(self) -> bool:
        """By nvidia-smi, which gives the slot's speed. Only a full-width link shows its lanes."""
        current, own = self.device.current, self.device.advertised
        return bool(self.device.port_gts and current and own and current.width == own.width)

    @cached_property
    def is_nominal(self) -> bool:
        return quirks.link_is_nominal(self.device, self.port)

    @cached_property
    def is_inside_the_card(self) -> bool:
        """The card's own switch is not visible, and with it the link to the slot."""
        return self.offered is None and quirks.reports_an_inner_link(self.device)

    @cached_property
    def pinned_gts(self) -> float | None:
        """The port's target speed, where that holds the link below what both ends can do."""
        target = self.port.target_gts if self.port and self.offered else None
        if target is None or self.device.current is None or self.expected is None:
            return None
        return target if self.device.current.gts <= target < self.expected.gts else None

    @property
    def is_frozen(self) -> bool:
        """A GPU that is forbidden to change its speed keeps its idle one under load."""
        return self.gpu is not None and bool(self.device.speed_changes_disabled)

    @cached_property
    def may_be_idling(self) -> bool:
        current, expected = self.device.current, self.expected
        if self.gpu is None or self.gpu.under_load or current is None or expected is None:
            return False
        if self.device.boot_bottleneck and current.gts > _MAX_IDLE_GTS:
            return False  # as likely an older slot, since the kernel does not say what that can do
        return current.gts < expected.gts and self.pinned_gts is None and not self.is_frozen

    @cached_property
    def verdict(self) -> Verdict:
        """Of this link alone, whatever lies above it."""
        current, expected = self.device.current, self.expected
        if current is None or expected is None or self.capable is None or self.is_inside_the_card:
            return "unknown"
        if self.is_nominal:
            return "ok"
        if self.is_narrow or (current.gts < expected.gts and not self.may_be_idling):
            return "degraded" if self.offered and not self.may_have_shed_lanes else "unknown"
        if self.is_in_a_slower_slot or (self.offered and self.offered.falls_short_of(self.capable)):
            return "slot-limited"
        return "idle" if self.may_be_idling else "ok"

    @property
    def may_have_shed_lanes(self) -> bool:
        """AMD's power states lower the width along with the speed; NVIDIA's keep the width."""
        return self.gpu is not None and self.gpu.vendor_id == AMD_GRAPHICS and self.may_be_idling

    @cached_property
    def carries(self) -> Link | None:
        """The link as it would run under load."""
        current = self.device.current
        if current is None or self.is_nominal or self.is_inside_the_card:
            return None
        if self.device.excerpt or self.device.boot_bottleneck:
            return None
        if self.pinned_gts and self.gpu and not (self.gpu.under_load or self.is_frozen):
            return Link(self.pinned_gts, current.width)
        if self.may_have_shed_lanes and self.verdict == "unknown":
            return None
        if self.may_be_idling and self.expected:
            return Link(self.expected.gts, current.width)
        return current

    @property
    def bytes_per_s(self) -> float:
        """Under load. One that is not known limits nothing."""
        return self.carries.bytes_per_s if self.carries else math.inf


def narrowest(path: list[Hop]) -> Hop:
    """Of equals, the one nearest the device."""
    return min(path, key=lambda hop: hop.bytes_per_s)


def faulty_hop_above(path: list[Hop]) -> Hop | None:
    """The worst degraded uplink that carries less than the device's own link."""
    if not (path and path[0].carries):
        return None
    limit = narrowest([path[0], *(hop for hop in path[1:] if hop.verdict == "degraded")])
    return None if limit is path[0] else limit
