"""The verdict of `check-links`, but for the copies, which are a check of their own."""

from iopath_bench.audit.judge.copy import is_about_copying
from iopath_bench.audit.judge.outcomes import Judged, NotApplicable
from iopath_bench.audit.judge.presence import gpus_on_the_bus
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.judge.topology import Topology


def judge(record: Record, _: AuditSettings, found: list[Finding]) -> Judged | NotApplicable:
    coverage = next(one for one in found if one.id.startswith("links."))
    if coverage.id == "links.none":
        return NotApplicable(coverage.message)
    findings = [one for one in found if not is_about_copying(one)]
    if slow := gpus_at_idle_speed(record):
        findings.append(
            Finding(
                "links.speed-unchecked",
                "unknown",
                "link speed",
                f"{units.count(len(slow), 'GPU')} could be seen only at rest, where a "
                "link that is stuck at a low speed looks like an idle one.",
                "run `iopath check-links --under-load` while no job uses the GPUs.",
                advisory=True,
            )
        )
    return Judged(coverage.message, findings)


def gpus_at_idle_speed(record: Record) -> list[str]:
    """Those whose low speed is put down to idling, also in a slot that limits them."""
    topology = Topology(record.pci.devices if record.pci else [])
    return [
        gpu.address
        for gpu in gpus_on_the_bus(record)
        if any(hop.may_be_idling for hop in topology.path(gpu))
    ]
