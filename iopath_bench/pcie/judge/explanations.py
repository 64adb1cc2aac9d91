"""Puts a link's verdict into words, with a remedy that an operator can act on."""

from iopath_bench.core import units
from iopath_bench.pcie.devices import is_unidentified, subject_of
from iopath_bench.pcie.judge.hops import Hop, faulty_hop_above, narrowest
from iopath_bench.pcie.record import CAPTURE_COMMAND, Unreadable, Verdict
from iopath_bench.system.record.pci import Link

RECHECK = "recheck under load: `iopath check-links --under-load`."
SAVE_AGAIN = (
    f"save it again with `{CAPTURE_COMMAND} > lspci.txt`, or run `iopath check-links` on that "
    "machine, which needs no root."
)
_CAPTURE = f"capture the whole machine with `{CAPTURE_COMMAND}`."
_ON_THE_HOST = "check the whole PCI tree; in a virtual machine, on the host."
_WIRED = "If the board wires fewer lanes by design, say so under links.wired_lanes in a profile."
_POWER_CYCLE = "in `dmesg`, power-cycle the node, and reseat the card if it happens again."
_UNREADABLE: dict[Unreadable, tuple[str, str]] = {
    "denied": ('lspci ran without root ("<access denied>"), so it shows no link.', SAVE_AGAIN),
    "all-ones": (
        "its registers read as all ones: it is powered off, or has dropped off the bus.",
        f"look for Xid 79 or AER lines {_POWER_CYCLE}",
    ),
    "lost": (
        "NVIDIA's driver cannot reach it: it has hung, or dropped off the bus.",
        f"look for Xid 79 {_POWER_CYCLE}",
    ),
    "asleep": ("suspended to save power, with its link down.", "put it to work, and check again."),
    "no-lanes": (
        "its link has no lanes (x0): it is down, or was retraining.",
        "check again; if it stays so, look in `dmesg`, and reseat the card.",
    ),
    "unknown-speed": (
        "its PCIe generation is newer than the program that read it.",
        "read it with a newer pciutils or kernel.",
    ),
    "not-shown": ("the input does not show its link.", _CAPTURE),
}


def explain(verdict: Verdict, path: list[Hop]) -> tuple[str, str]:
    hop = path[0]
    match verdict:
        case "unknown":
            return _why_unknown(hop)
        case "degraded":
            ends = f"though both ends can do {hop.expected}: {_of(hop.carries, hop.expected)}"
            return f"{_runs_at(hop)}, {ends}.", _remedy(hop)
        case "upstream-limited":
            faulty = faulty_hop_above(path)
            limit = faulty or narrowest(path)
            uplink = f"uplink of {subject_of(limit.device)}"
            held = f"held to {_of(limit.carries, hop.carries)} by the"
            if faulty:
                return f"{held} degraded {uplink}.", f"repair the {uplink}."
            fix = "if it needs more, move it to a slot that leads straight to the CPU."
            return f"{held} {limit.carries} {uplink}.", fix
        case "slot-limited":
            idle = " It is idle now: recheck under load." if hop.may_be_idling else ""
            return (
                f"can do {hop.capable}, but its port offers {hop.offered or hop.expected}: "
                f"{_of(hop.carries, hop.capable)}.{idle}",
                f"if it needs more, move it to a {hop.capable} slot, or check the slot's "
                "bifurcation and speed in the firmware.",
            )
    return f"idle at {hop.device.current}, and should reach {hop.expected}.", RECHECK


def _why_unknown(hop: Hop) -> tuple[str, str]:
    device = hop.device
    if excerpt := device.excerpt:
        shows = f" It shows {excerpt.shows}." if excerpt.shows else ""
        return f"the text lacks {units.series(excerpt.lacks)}.{shows}", _CAPTURE
    if device.unreadable:
        return _UNREADABLE[device.unreadable]
    if port := device.boot_bottleneck:
        return (
            f"limited at boot to {device.current} of {hop.capable} by the link at {port}. The "
            "kernel does not say what that port can do, so this may be its limit or a fault.",
            _CAPTURE,
        )
    if is_unidentified(device):
        return (
            f"runs at {device.current} of {hop.capable}, but the text lacks the line that says "
            "which device this is, and its port: it may be a smaller slot, an idle GPU or a fault.",
            _CAPTURE,
        )
    if hop.is_inside_the_card:
        return (
            f"the {device.current} that it shows is inside the card. Its link to the slot is on "
            "the card's own switch, which is not visible here.",
            _ON_THE_HOST,
        )
    if hop.offered:
        return (
            f"runs at {device.current} of {hop.expected}, which for an AMD GPU may be power "
            "saving or lost lanes.",
            "check again while it is busy.",
        )
    return (
        f"{_runs_at(hop)} of {hop.capable}, but no physical port above it is visible, so this may "
        "be the slot's limit or a fault.",
        f"{_ON_THE_HOST} {_WIRED}",
    )


def _remedy(hop: Hop) -> str:
    slot = hop.device.slot or (hop.port and hop.port.slot)
    reseat = f"reseat it{f' (slot {slot})' if slot else ''} with its riser or cable"
    if hop.is_narrow:
        return f"lanes are lost: {reseat}, then swap slots to see which part is at fault. {_WIRED}"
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
        f"{reseat}."
    )


def _runs_at(hop: Hop) -> str:
    state = "under load, " if hop.gpu and hop.gpu.under_load else ""
    return f"{state}runs at {hop.device.current}"


def _of(*links: Link | None) -> str:
    return " of ".join(units.bandwidth(link.bytes_per_s) for link in links if link)
