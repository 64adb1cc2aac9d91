"""What to say of a clock that nothing keeps in sync. An audit and a run of many ranks both do."""

from collections.abc import Iterator

from iopath_bench.core.findings import Finding


def clock_findings(is_synced: bool | None) -> Iterator[Finding]:
    if is_synced is False:
        message = "nothing keeps it in sync, so nodes' logs and traces will not line up."
        fix = "run chrony, with `rtcsync`, or timesyncd."
        yield Finding("setup.clock", "warn", "clock", message, fix)
