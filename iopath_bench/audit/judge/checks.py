"""From what each probe brought back to the audit's checks and findings."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from iopath_bench.audit.judge import copy, devices, feed, gpu_health, host, links, presence, storage
from iopath_bench.audit.judge.outcomes import Judged, NotApplicable, Stop
from iopath_bench.audit.judge.rules import apply_rules
from iopath_bench.audit.record import Check, CheckName, Outcome, Probe
from iopath_bench.audit.settings import AuditSettings, Floors
from iopath_bench.core.findings import Finding, overall_status
from iopath_bench.core.record import Record
from iopath_bench.system.gpu import all_vendors

_Judge = Callable[[Record, AuditSettings, list[Finding]], Judged | NotApplicable | Stop]

# Each check's judge, and the probe that it cannot run without.
CHECKS: dict[CheckName, tuple[_Judge, Probe]] = {
    "devices": (devices.judge, "links"),
    "links": (links.judge, "links"),
    "copy": (copy.judge, "copy"),
    "gpu-health": (gpu_health.judge, "gpus"),
    "storage": (storage.judge, "storage"),
    "feed": (feed.judge, "feed"),
    "host": (host.judge, "host"),
}
ALWAYS_RUN: tuple[Probe, ...] = ("gpus", "links")
"""Whichever checks are on, they show whether the node has its GPUs."""


@dataclass(frozen=True)
class Attempt:
    findings: list[Finding]
    """Those of the command that the probe ran."""
    ending: Stop | NotApplicable | None = None
    is_partial: bool = False
    """It stopped, and the record holds what it had by then."""


def judge_checks(
    record: Record, attempts: Mapping[Probe, Attempt], settings: AuditSettings
) -> tuple[list[Check], list[Finding]]:
    checks, findings = [], list[Finding]()
    for name in CHECKS:
        check, own = _check(name, record, attempts, settings)
        # Storage and the feed look at their own links again.
        said = {(one.id, one.subject) for one in findings if one.id.startswith("link.")}
        findings += [replace(one, check=name) for one in own if (one.id, one.subject) not in said]
        checks.append(check)
    return checks, [*_of_the_node(record, attempts, settings), *findings]


def _of_the_node(
    record: Record, attempts: Mapping[Probe, Attempt], settings: AuditSettings
) -> Iterator[Finding]:
    if not attempts.keys() >= set(ALWAYS_RUN):
        return
    is_health_off = settings.checks.gpu_health == "off"
    if any(attempts[probe].ending for probe in ALWAYS_RUN):
        if is_health_off or record.pci is None or not presence.has_a_gpu(record):
            yield presence.NOT_LISTED
        return
    yield from presence.no_gpu_findings(record, settings.expect)
    if is_health_off:
        known = {vendor.pci_id for vendor in all_vendors()}
        askable = [gpu for gpu in presence.gpus_on_the_bus(record) if gpu.vendor_id in known]
        yield from presence.unlisted_gpus(record, askable)


def _check(
    name: CheckName, record: Record, attempts: Mapping[Probe, Attempt], settings: AuditSettings
) -> tuple[Check, list[Finding]]:
    mode, (judge, probe) = settings.checks.mode(name), CHECKS[name]
    if mode == "off":
        return _not_judged(name, "off", "switched off."), []
    attempt = attempts.get(probe) or Attempt([], Stop("the audit ended before it."))
    is_optional = mode == "if-installed" and not _has_a_floor(name, settings.expect.at_least)
    match attempt.ending or judge(record, settings, attempt.findings):
        case NotApplicable(reason):
            return _not_judged(name, "not-applicable", reason), []
        case Stop(is_not_installed=True) as stop if is_optional:
            skipped = replace(_not_run(name, stop), advisory=True)
            return _not_judged(name, "not-installed", stop.reason), [skipped]
        case Stop() as stop:
            # What it found before it stopped may already fail the node.
            partial = judge(record, settings, attempt.findings) if attempt.is_partial else None
            found = partial.findings if isinstance(partial, Judged) else []
            own = [_not_run(name, stop), *(one for one in found if one.status == "fail")]
            status = overall_status(own)
            return Check(name=name, outcome="not-run", status=status, summary=stop.reason), own
        case Judged(summary, found):
            ran = Finding("check.ran", "pass", name, summary)
            own = [*found, *apply_rules(name, record, settings), ran]
            return Check(name=name, outcome="ran", status=overall_status(own), summary=summary), own


def _has_a_floor(name: CheckName, floors: Floors) -> bool:
    of_check = {
        "copy": (floors.copy_bytes_per_s,),
        "storage": (floors.read_bytes_per_s, floors.read_iops, floors.write_bytes_per_s),
        "feed": (floors.ceiling_samples_per_s, floors.delivered_samples_per_s, floors.fed_fraction),
    }
    return any(of_check.get(name, ()))


def _not_judged(name: CheckName, outcome: Outcome, reason: str) -> Check:
    return Check(name=name, outcome=outcome, status=None, summary=reason)


def _not_run(name: CheckName, stop: Stop) -> Finding:
    message = f"not checked: {stop.reason}"
    return Finding("check.not-run", "unknown", name, message, stop.hint)
