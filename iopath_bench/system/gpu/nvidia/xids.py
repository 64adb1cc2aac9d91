"""The Xid errors of NVIDIA's driver, from the kernel's log or from a saved copy of it."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from iopath_bench.system.record.gpu import Xid

KERNEL_LOG = "/dev/kmsg"
_MAX_ENTRY_BYTES = 8192
_XID = (
    r"NVRM:\sXid\s\((?:PCI:)?(?P<domain>[0-9a-fA-F]{4,8}):(?P<slot>[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
    r"[^)\n]*\):\s(?P<code>\d{1,4})(?P<detail>[, ].*)"
)
# An entry is "priority,number,microseconds since boot,flags;text". The kernel's own have a
# priority below 8, and a program that writes to the log cannot claim one.
_KERNEL_ENTRY = rf"(?m)^[0-7],\d+,(?P<microseconds>\d+),[^;\n]*;{_XID}"
_NVLINK_SEVERITY = re.compile(r"\s(Fatal|Nonfatal)\s+XC\d")
_RECOVERY_ACTION = re.compile(r"recovery action changed from .* to 0x(\w+)")
_RECOVERY_ACTION_CHANGED = 154


def parse_xids(text: str) -> tuple[Xid, ...]:
    """From `dmesg`, a journal or an nvidia-bug-report.log, whatever stands before each line."""
    return _tally((line, None) for line in re.finditer(_XID, text))


def read_xids() -> tuple[Xid, ...] | None:
    try:
        text = b"".join(_entries()).decode(errors="replace")
    except OSError:
        return None
    now_s = time.monotonic()
    return _tally(
        (line, max(0, round(now_s - int(line["microseconds"]) / 1e6)))
        for line in re.finditer(_KERNEL_ENTRY, text)
    )


def _tally(lines: Iterable[tuple[re.Match[str], float | None]]) -> tuple[Xid, ...]:
    """Oldest first. The lines' own text is left behind, as it names users' processes."""
    ages_s: dict[tuple[str, int, bool | None], list[float | None]] = defaultdict(list)
    for line, age_s in lines:
        address = f"{int(line['domain'], 16):04x}:{line['slot'].lower()}.0"
        code, is_fatal = int(line["code"]), _is_fatal(line["detail"])
        if code == _RECOVERY_ACTION_CHANGED and is_fatal is False:  # the request is withdrawn
            ages_s.pop((address, code, True), None)
        ages_s[address, code, is_fatal].append(age_s)
    xids = (
        Xid(address=address, code=code, count=len(ages), latest_age_s=ages[-1], is_fatal=is_fatal)
        for (address, code, is_fatal), ages in ages_s.items()
    )
    return tuple(sorted(xids, key=lambda xid: (xid.address, xid.code)))


def _is_fatal(detail: str) -> bool | None:
    if severity := _NVLINK_SEVERITY.search(detail):
        return severity[1] == "Fatal"
    action = _RECOVERY_ACTION.search(detail)
    return action[1] != "0" if action else None


def _entries() -> Iterator[bytes]:
    log = os.open(KERNEL_LOG, os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            try:
                entry = os.read(log, _MAX_ENTRY_BYTES)
            except BrokenPipeError:  # that entry was overwritten; the next read goes on after it
                continue
            except BlockingIOError:
                return
            if not entry:
                return
            yield entry
    finally:
        os.close(log)
