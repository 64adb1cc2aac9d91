"""Findings of a text that names its hosts. Each is judged by itself, and the worst counts."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST, Finding, overall_status, worst
from iopath_bench.pcie.judge.coverage import unchecked_speeds
from iopath_bench.pcie.record import DeviceLink

_MAX_NAMED = 3


def on_host(host: str | None, findings: Iterable[Finding]) -> list[Finding]:
    suffix = f" on {host}" if host else ""
    return [replace(finding, subject=finding.subject + suffix) for finding in findings]


def host_findings(
    by_host: Mapping[str, list[Finding]], links: list[DeviceLink]
) -> Iterator[Finding]:
    """One for them all, and then one for each."""
    statuses = {host: overall_status(findings) for host, findings in by_host.items()}
    groups = {one: [host for host in statuses if statuses[host] == one] for one in WORST_FIRST}
    summary = "; ".join(f"{status} on {_some(hosts)}" for status, hosts in groups.items() if hosts)
    yield Finding(
        id="links.hosts",
        status=worst(statuses.values()),
        subject="PCIe links",
        message=f"{summary}{unchecked_speeds(links)}.",
    )
    for host, findings in by_host.items():
        coverage = findings[0]
        yield Finding(
            id="links.host", status=statuses[host], subject=host, message=coverage.message
        )


def led_by_xids(findings: list[Finding]) -> list[Finding]:
    """The first finding is the verdict line, which must not read as if all were well."""
    first, *others = findings
    failed = [one for one in others if one.id == "gpu.xid" and one.status == "fail"]
    if not failed:
        return findings
    gpus = _some(list(dict.fromkeys(one.subject for one in failed)))
    message = f"{gpus} logged an Xid error that needs a reset; {first.message}"
    return [replace(first, message=message), *others]


def as_recovered(findings: Iterable[Finding]) -> list[Finding]:
    """Where both listings are of one machine, the later one tells how its link is now."""
    return [
        replace(one, status="warn", fix="if it drops again, reseat it with its riser or cable.")
        if one.id == "link.listed-twice"
        else one
        for one in findings
    ]


def from_an_earlier_boot(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The reboot that an Xid calls for may have cured it."""
    for finding in findings:
        yield replace(
            finding,
            status="warn" if finding.status == "fail" else finding.status,
            message=f"{finding.message} The log of the current boot does not show it.",
        )


def _some(hosts: list[str]) -> str:
    if len(hosts) <= _MAX_NAMED + 1:
        return units.series(hosts)
    return units.series([*hosts[:_MAX_NAMED], f"{len(hosts) - _MAX_NAMED} more"])
