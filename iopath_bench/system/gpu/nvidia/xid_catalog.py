"""What each Xid error says of a GPU, by the immediate action in NVIDIA's Xid catalog.

https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
"""

import math
from collections.abc import Iterable, Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.system.record.gpu import Xid

_NEEDS_A_RESET = {
    46: "it stopped processing",
    48: "an uncorrectable memory error",
    54: "its auxiliary power is not connected",
    62: "its microcontroller halted",
    64: "bad memory could not be remapped",
    74: "an NVLink error",
    79: "it fell off the bus",
    95: "a memory error that was not contained",
    109: "a context switch timed out",
    110: "a security fault",
    119: "its firmware did not answer",
    120: "its firmware failed",
    136: "an NVLink failed to train",
    140: "a memory error that was not recovered",
    143: "it failed to start",
    151: "a key rotation failed",
    155: "an NVLink went down",
    156: "a faulty part of it awaits retirement",
    158: "a fatal timeout",
}
_NEEDS_A_RESET_IF_FATAL = {
    **dict.fromkeys(range(144, 151), "a fatal NVLink error"),
    154: "the driver asks for a reset, a reboot or a drain",
}
_CAUSED_BY_A_PROGRAM = (11, 13, 25, 31, 43, 45, 69)
# The catalog ignores 92, 157 and 161 too. They warn here, as they tell of worn hardware.
_IGNORED = (37, 38, 44, 63, 66, 67, 93, 106, 107, 108, 121, 137, 141, 152, 153, 160)


def xid_findings(xids: Iterable[Xid], recent_s: float = math.inf) -> Iterator[Finding]:
    """One that needs a reset fails, unless it is known to be older than `recent_s`."""
    for xid in xids:
        status, meaning, fix = _reading(xid, recent_s)
        yield Finding(
            id="gpu.xid",
            status=status,
            subject=f"GPU {xid.address}",
            message=f"Xid {xid.code}{meaning}, {_when(xid)}.",
            fix=fix,
            advisory=status == "pass",
        )


def _reading(xid: Xid, recent_s: float) -> tuple[Status, str, str]:
    needs_a_reset = _NEEDS_A_RESET | (_NEEDS_A_RESET_IF_FATAL if xid.is_fatal else {})
    if xid.code in needs_a_reset:
        status: Status = "fail" if (xid.latest_age_s or 0) <= recent_s else "warn"
        fix = "reset it or reboot. If it returns, send the vendor `nvidia-bug-report.sh`'s file."
        return status, f" ({needs_a_reset[xid.code]})", fix
    if xid.code in _CAUSED_BY_A_PROGRAM:
        return "pass", "", "a program's own fault is the usual cause, and not the card."
    if xid.code in _IGNORED or xid.is_fatal is False:
        return "pass", "", "NVIDIA's Xid catalog asks for no action."
    return "warn", "", "look it up in NVIDIA's Xid catalog."


def _when(xid: Xid) -> str:
    if xid.latest_age_s is None:  # a bug report holds several copies of one log
        return f"in {units.count(xid.count, 'line')} of the saved log"
    return f"logged {units.count(xid.count, 'time')}, last {units.duration(xid.latest_age_s)} ago"
