"""What a check can answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from iopath_bench.core.findings import Finding, Status


@dataclass(frozen=True)
class Judged:
    summary: str
    findings: list[Finding]


@dataclass(frozen=True)
class NotApplicable:
    reason: str


@dataclass(frozen=True)
class Stop:
    """It applies, and could not be carried out."""

    reason: str
    hint: str | None = None
    is_not_installed: bool = False


@dataclass(frozen=True)
class Fault:
    """A finding about one GPU, before it is given that GPU's address."""

    id: str
    status: Status
    message: str
    fix: str


def against_floor(
    finding_id: str,
    subject: str,
    value: float | None,
    floor: float,
    say: Callable[[float], str],
    fix: str,
) -> Iterator[Finding]:
    """A floor of 0 asks for nothing. A value that was not measured does not meet any other."""
    if floor and value is None:
        message = f"at least {say(floor)} is expected, and that could not be measured."
        yield Finding(finding_id, "unknown", subject, message)
    elif value is not None and value < floor:
        message = f"{say(value)}, where at least {say(floor)} is expected."
        yield Finding(finding_id, "fail", subject, message, fix)
