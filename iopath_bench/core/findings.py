from collections.abc import Iterable
from typing import Literal

from iopath_bench.core.structs import Frozen

Status = Literal["pass", "warn", "fail", "unknown"]
WORST_FIRST: tuple[Status, ...] = ("fail", "unknown", "warn", "pass")


class Finding(Frozen, frozen=True):
    id: str
    status: Status
    subject: str
    message: str
    fix: str | None = None
    advisory: bool = False
    """An advisory finding informs, and does not set the record's status."""
    check: str | None = None
    """In an audit, the check that it belongs to."""


def note(finding_id: str, subject: str, message: str, fix: str | None = None) -> Finding:
    """Worth knowing, and no fault."""
    return Finding(finding_id, "pass", subject, message, fix, advisory=True)


def not_measured(finding_id: str, subject: str, reason: str, fix: str | None = None) -> Finding:
    """For a part that the command can do without."""
    from iopath_bench.core import redaction  # `--help` loads this module, and does without it

    message = f"not measured: {redaction.error_text(reason)}"
    return Finding(finding_id, "unknown", subject, message, fix, advisory=True)


def worst(statuses: Iterable[Status]) -> Status:
    """With none, nothing was judged."""
    return min(statuses, key=WORST_FIRST.index, default="unknown")


def overall_status(findings: Iterable[Finding]) -> Status:
    return worst(finding.status for finding in findings if not finding.advisory)
