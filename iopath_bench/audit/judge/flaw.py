from dataclasses import dataclass

from iopath_bench.core.findings import Status


@dataclass(frozen=True)
class Flaw:
    """A finding about one GPU, before it is given that GPU's address."""

    name: str
    status: Status
    message: str
    fix: str
