"""The Xid errors of NVIDIA's driver, and what each says of a GPU, by NVIDIA's Xid catalog.

https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
"""

import re
from collections import defaultdict

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.system.gpu.interface import ErrorLog
from iopath_bench.system.record.gpu import Xid

_XID = (
    r"NVRM:\sXid\s\((?:PCI:)?(?P<domain>[0-9a-fA-F]{4,8}):(?P<slot>[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
    r"[^)\n]*\):\s(?P<code>\d{1,4})(?P<detail>[, ].*)"
)
_NVLINK_SEVERITY = re.compile(r"\s(Fatal|Nonfatal)\s+XC\d")
_RECOVERY_ACTION = re.compile(r"recovery action changed from .* to 0x(\w+)")
_RECOVERY_ACTION_CHANGED = 154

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


def _tally(lines: list[tuple[re.Match[str], float | None]]) -> list[Xid]:
    """The lines' own text is left behind, as it names users' processes."""
    ages_s: dict[tuple[str, int, bool | None], list[float | None]] = defaultdict(list)
    for line, age_s in lines:
        address = f"{int(line['domain'], 16):04x}:{line['slot'].lower()}.0"
        code, is_fatal = int(line["code"]), _is_fatal(line["detail"])
        if code == _RECOVERY_ACTION_CHANGED and is_fatal is False:  # the request is withdrawn
            ages_s.pop((address, code, True), None)
        ages_s[address, code, is_fatal].append(age_s)
    return [
        Xid(address=address, code=code, count=len(ages), latest_age_s=ages[-1], is_fatal=is_fatal)
        for (address, code, is_fatal), ages in ages_s.items()
    ]


def _is_fatal(detail: str) -> bool | None:
    if severity := _NVLINK_SEVERITY.search(detail):
        return severity[1] == "Fatal"
    action = _RECOVERY_ACTION.search(detail)
    return action[1] != "0" if action else None


def _finding(xid: Xid, recent_s: float) -> Finding:
    status, meaning, fix = _reading(xid, recent_s)
    return Finding(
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


XID_LOG = ErrorLog(_XID, _tally, _finding)
