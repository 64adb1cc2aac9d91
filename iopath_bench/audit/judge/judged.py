"""What a check can answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from iopath_bench.core.findings import Finding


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
        yield Finding(id=finding_id, status="unknown", subject=subject, message=message)
    elif value is not None and value < floor:
        message = f"{say(value)}, where at least {say(floor)} is expected."
        yield Finding(id=finding_id, status="fail", subject=subject, message=message, fix=fix)
