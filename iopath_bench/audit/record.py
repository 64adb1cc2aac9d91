"""What an audit checks, and what it reads of the host and of the GPUs' health."""

from typing import Literal

from iopath_bench.core.findings import Status
from iopath_bench.core.structs import Frozen

CheckName = Literal["devices", "links", "copy", "gpu-health", "storage", "feed", "host"]
Outcome = Literal["ran", "not-run", "not-installed", "not-applicable", "off"]


class Check(Frozen, frozen=True, kw_only=True):
    name: CheckName
    outcome: Outcome
    status: Status | None
    """`None` where it has no say in the verdict."""
    summary: str
