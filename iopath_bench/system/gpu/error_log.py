"""The errors that GPU drivers write to the kernel's log, from this machine or from saved text."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator

from iopath_bench.core.findings import Finding
from iopath_bench.system.gpu.vendors import all_vendors
from iopath_bench.system.record.gpu import Xid

KERNEL_LOG = "/dev/kmsg"
_MAX_ENTRY_BYTES = 8192
# An entry is "priority,number,microseconds since boot,flags;text". The kernel's own have a
# priority below 8, and a program that writes to the log cannot claim one.
_KERNEL_ENTRY = r"(?m)^[0-7],\d+,(?P<microseconds>\d+),[^;\n]*;"


def parse_errors(text: str) -> tuple[Xid, ...]:
    """From `dmesg`, a journal or a bug report, whatever stands before each line."""
    return _errors(text, "", lambda _: None)


def read_errors() -> tuple[Xid, ...] | None:
    """`None` where this user may not read the log."""
    try:
        text = b"".join(_entries()).decode(errors="replace")
    except OSError:
        return None
    now_s = time.monotonic()
    return _errors(
        text, _KERNEL_ENTRY, lambda line: max(0, round(now_s - int(line["microseconds"]) / 1e6))
    )


def error_findings(errors: Iterable[Xid], recent_s: float = math.inf) -> list[Finding]:
    """One that needs a reset fails, unless it is known to be older than `recent_s`."""
    logs = {vendor.name: vendor.error_log for vendor in all_vendors() if vendor.error_log}
    return [logs[error.vendor].finding(error, recent_s) for error in errors]


def _errors(
    text: str, prefix: str, age_s: Callable[[re.Match[str]], float | None]
) -> tuple[Xid, ...]:
    errors = []
    for log in filter(None, (vendor.error_log for vendor in all_vendors())):
        lines = re.finditer(prefix + log.pattern, text)
        errors += log.tally([(line, age_s(line)) for line in lines])
    return tuple(sorted(errors, key=lambda error: (error.address, error.code)))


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
