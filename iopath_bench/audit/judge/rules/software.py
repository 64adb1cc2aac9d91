"""A clock that is not in sync, a CUDA that is too new for the driver, and unexpected versions."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import host_of
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.system.clock_sync import clock_findings
from iopath_bench.traits import versions_of

CHECK = "host"


def findings(record: Record, settings: AuditSettings) -> Iterator[Finding]:
    host, _ = host_of(record)
    yield from clock_findings(host.is_clock_synced)
    found = {name.casefold(): version for name, version in versions_of(record).items()}
    runtime, newest = found.get("cuda runtime", ""), found.get("cuda driver", "")
    majors = [version.partition(".")[0] for version in (runtime, newest)]
    if all(map(str.isdigit, majors)) and int(majors[0]) > int(majors[1]):
        message = f"the installed runtime is {runtime}, and the driver supports up to {newest}."
        fix = "update the driver, or install a framework that is built for its CUDA."
        yield Finding("setup.cuda", "warn", "CUDA", message, fix)
    for name, wanted in settings.expect.versions.items():
        version = found.get(name.casefold())
        if version is None or not any(f"{version}.".startswith(wanted + end) for end in ".-+"):
            message = f"{version or 'none is found'}, where {wanted} is expected."
            yield Finding("setup.version", "warn", name, message, "install the same on every node.")
