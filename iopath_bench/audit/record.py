"""What an audit checks."""

from typing import Literal

from iopath_bench.core.findings import Status
from iopath_bench.core.structs import Frozen

CheckName = Literal["devices", "links", "copy", "gpu-health", "storage", "feed", "host"]
Probe = Literal["host", "gpus", "links", "copy", "storage", "feed"]
"""What is run for the checks, in this order, each in a worker of its own."""
Outcome = Literal["ran", "not-run", "not-installed", "not-applicable", "off"]


class Check(Frozen, frozen=True, kw_only=True):
    name: CheckName
    outcome: Outcome
    status: Status | None
    """`None` where it does not count towards the verdict."""
    summary: str
