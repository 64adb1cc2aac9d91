"""Does each GPU take data as fast as its link allows?"""

from msgspec.structs import replace

from iopath_bench.audit.judge.outcomes import Judged, Stop, against_floor
from iopath_bench.audit.judge.presence import gpus_on_the_bus
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record


def is_about_copying(finding: Finding) -> bool:
    return finding.id in ("link.not-loaded", "link.slow-copy")


def judge(record: Record, settings: AuditSettings, found: list[Finding]) -> Judged | Stop:
    wanted = {gpu.address for gpu in gpus_on_the_bus(record)}
    copies = [one for one in (record.pci.copies if record.pci else ()) if one.address in wanted]
    rates = {copy.address: copy.bytes_per_s for copy in copies if copy.bytes_per_s}
    if not rates:
        reason = next((copy.error for copy in copies if copy.error), "no GPU could be reached.")
        return Stop(reason, "run it where CUDA can use the GPUs, while they have memory free.")
    subjects = {f"GPU {address}" for address in wanted}
    findings = [
        replace(one, advisory=False)
        for one in found
        if is_about_copying(one) and one.subject in subjects
    ]
    for address, rate in rates.items():
        findings += against_floor(
            "copy.below-floor",
            f"GPU {address}",
            rate,
            settings.expect.at_least.copy_bytes_per_s,
            units.bandwidth,
            "see its link, and look for an IOMMU that is not in pass-through mode.",
        )
    span = dict.fromkeys(map(units.bandwidth, (min(rates.values()), max(rates.values()))))
    where = f"each of {len(rates)} GPUs" if len(rates) > 1 else "1 GPU"
    return Judged(f"{' to '.join(span)}, to {where}.", findings)
