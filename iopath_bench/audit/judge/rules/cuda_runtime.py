"""A CUDA runtime that is too new for the driver."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.traits import versions_of

CHECK = "host"


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    found = versions_of(record)
    runtime, newest = found.get("CUDA runtime", ""), found.get("CUDA driver", "")
    majors = [version.partition(".")[0] for version in (runtime, newest)]
    if all(map(str.isdigit, majors)) and int(majors[0]) > int(majors[1]):
        yield setup_finding(
            "cuda",
            "CUDA",
            f"the installed runtime is {runtime}, and the driver runs up to {newest}.",
            "update the driver, or install a framework that is built for its CUDA.",
        )
