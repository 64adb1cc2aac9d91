"""A version other than the one that the profile expects."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.traits import versions_of

CHECK = "host"


def findings(record: Record, settings: AuditSettings) -> Iterator[Finding]:
    found = {name.casefold(): version for name, version in versions_of(record).items()}
    for name, wanted in settings.expect.versions.items():
        version = found.get(name.casefold())
        if version is None or not any(f"{version}.".startswith(wanted + end) for end in ".-+"):
            yield setup_finding(
                "version",
                name,
                f"{version or 'none is found'}, where {wanted} is expected.",
                "install the same on every node.",
            )
