"""Puts a link's verdict into words, with a remedy that an operator can act on."""

from iopath_bench.core import units
from iopath_bench.pcie.judge.devices import is_unidentified, subject_of
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.judge.verdicts import faulty_hop_above, narrowest
from iopath_bench.pcie.record import CAPTURE_COMMAND, Unreadable, Verdict
from iopath_bench.system.record.pci import Link

_CAPTURE = f"capture the whole machine with `{CAPTURE_COMMAND}`."
_UNREADABLE: dict[Unreadable, tuple[str, str]] = {
    "denied": (
        'lspci ran without root ("<access denied>"), and could not read the link.',
        f"save it again with `{CAPTURE_COMMAND}`, or run `iopath check-links` on that machine, "
        "which needs no root.",
    ),
    "all-ones": (
        "reads as all ones: it is powered off, or has dropped off the bus.",
        "look for Xid 79 or AER lines in `dmesg`, power-cycle the node, and reseat the card "
        "if it happens again.",
    ),
    "lost": (
        "NVIDIA's driver cannot reach it: it has hung, or dropped off the bus.",
        "look for Xid 79 in `dmesg`, power-cycle the node, and reseat the card if it recurs.",
    ),
    "asleep": ("asleep, with its link down.", "put it to work, and check again."),
    "no-lanes": (
        "its link has no lanes: it is down, or was retraining.",
        "check again; if it stays so, look in `dmesg`, and reseat the card.",
    ),
    "unknown-speed": (
        "its speed is newer than the program that read it.",
        "read it with a newer pciutils or kernel.",
    ),
    "not-shown": (
        "the source does not show the link.",
        _CAPTURE,
    ),
}


def explain(verdict: Verdict, path: list[Hop]) -> tuple[str, str]:
    own = path[0]
    match verdict:
        case "unknown":
            return _explain_unknown(own)
        case "degraded":
            return _explain_degraded(own)
        case "upstream-limited":
            return _explain_upstream(path)
        case "slot-limited":
            return _explain_slot(own)
        case _:
            return (
                f"idle at {own.device.current}, and should reach {own.expected}.",
                "recheck under load: `iopath check-links --under-load`.",
            )


def _explain_unknown(hop: Hop) -> tuple[str, str]:
    if excerpt := hop.device.excerpt:
        shows = f" It shows {excerpt.shows}." if excerpt.shows else ""
        return f"the text lacks {units.series(list(excerpt.lacks))}.{shows}", _CAPTURE
    if hop.device.unreadable:
        return _UNREADABLE[hop.device.unreadable]
    if port := hop.device.boot_bottleneck:
        return (
            f"limited at boot to {hop.device.current} of {hop.capable} by the link at {port}. The "
            "kernel does not say what that port can do, so this may be its limit or a fault.",
            _CAPTURE,
        )
    if is_unidentified(hop.device):
        return (
            f"runs at {hop.device.current} of {hop.capable}, but the text lacks the line that says "
            "which device this is, and its port: it may be a smaller slot, an idle GPU or a fault.",
            _CAPTURE,
        )
    if hop.is_inside_the_card:
        return (
            f"the {hop.device.current} that it shows is inside the card. Its link to the slot is "
            "on a switch of its own, which is out of sight.",
            "check the whole tree; in a virtual machine, on the host.",
        )
    if hop.offered:
        return (
            f"runs at {hop.device.current} of {hop.expected}, which for an AMD GPU may be "
            "power saving or lost lanes.",
            "check again while it is busy.",
        )
    return (
        f"{_state(hop)}runs at {hop.device.current} of {hop.capable}, but no real port above it "
        "is in sight, so this may be the slot's limit or a fault.",
        "check the whole tree; in a virtual machine, on the host. If the slot has fewer lanes "
        "by design, say so under links.wired_lanes in a profile.",
    )


def _explain_degraded(hop: Hop) -> tuple[str, str]:
    return (
        f"{_state(hop)}runs at {hop.device.current}, though both ends can do {hop.expected}: "
        f"{_of(hop.carries, hop.expected)}.",
        _remedy(hop),
    )


def _state(hop: Hop) -> str:
    return "under load, " if hop.gpu and hop.gpu.under_load else ""


def _remedy(hop: Hop) -> str:
    assert hop.device.current is not None
    assert hop.expected is not None
    slot = hop.device.slot or (hop.port and hop.port.slot)
    where = f" (slot {slot})" if slot else ""
    if hop.device.current.width < hop.expected.width:
        return (
            f"lanes are lost: reseat it{where} with its riser or cable, then swap slots to see "
            "which part is at fault. If the board wires fewer lanes by design, say so under "
            "links.wired_lanes in a profile."
        )
    if hop.pinned_gts and hop.port:
        return (
            f"port {hop.port.address} has its target speed set to {hop.pinned_gts:g} GT/s: set the "
            "slot's speed to Auto in the firmware, and look for a failed retrain in `dmesg`."
        )
    if hop.is_frozen:
        return (
            "its own speed changes are switched off (SpeedDis+ in LnkCtl2), so load will not "
            "raise it: remove whatever sets that bit, and reboot."
        )
    return (
        "it trained down, often for a poor signal: check the firmware's speed setting, then "
        f"reseat it{where} with its riser or cable."
    )


def _explain_upstream(path: list[Hop]) -> tuple[str, str]:
    own = path[0]
    if faulty := faulty_hop_above(path):
        switch = subject_of(faulty.device)
        return (
            f"held to {_of(faulty.carries, own.carries)} by the degraded uplink of {switch}.",
            f"repair the uplink of {switch}.",
        )
    limit = narrowest(path)
    assert limit is not None
    return (
        f"held to {_of(limit.carries, own.carries)} by the {limit.carries} uplink of "
        f"{subject_of(limit.device)}.",
        "if it needs more, move it to a slot that leads straight to the CPU.",
    )


def _explain_slot(hop: Hop) -> tuple[str, str]:
    idle = " It is idle at a lower speed now: recheck under load." if hop.may_be_idling else ""
    return (
        f"can do {hop.capable}, but its port offers {hop.offered or hop.expected}: "
        f"{_of(hop.carries, hop.capable)}.{idle}",
        f"if it needs more, move it to a {hop.capable} slot, or check the slot's bifurcation and "
        "speed in the firmware.",
    )


def _of(part: Link | None, whole: Link | None) -> str:
    assert part is not None
    assert whole is not None
    return f"{units.bandwidth(part.bytes_per_s)} of {units.bandwidth(whole.bytes_per_s)}"
