"""Does the driver show every GPU, and is each one sound?"""

from collections.abc import Iterator

from iopath_bench.audit.judge.gpu_faults import RESET, faults_of
from iopath_bench.audit.judge.outcomes import Judged, NotApplicable, Stop, against_floor
from iopath_bench.audit.judge.presence import ASK_FOR_ALL, gpus_on_the_bus, unlisted_gpus
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.gpu import all_vendors
from iopath_bench.system.gpu.error_log import error_findings
from iopath_bench.system.record.gpu import GpuDriver, GpuHealth
from iopath_bench.system.record.timeline import GpuSample

NO_GPU = NotApplicable("this machine has no GPU to train on.")
_XIDS_UNREAD = Finding(
    "gpu.xids-unread",
    "unknown",
    "Xid errors",
    "the kernel's log cannot be read, so an earlier GPU fault would not show.",
    "run it as root. A container needs /dev/kmsg and CAP_SYSLOG.",
    advisory=True,
)
_BUSY_FRACTION = 0.5
_MIN_BUSY_SAMPLES = 5


def judge(
    record: Record, settings: AuditSettings, _: list[Finding]
) -> Judged | NotApplicable | Stop:
    driver, on_the_bus = record.gpu_driver, gpus_on_the_bus(record)
    assert driver is not None
    logged = error_findings(driver.xids or (), settings.recent_xid_s)
    if not (driver.cards or driver.unopened_count or logged):
        return _why_no_cards(driver, on_the_bus) if on_the_bus or not record.pci else NO_GPU
    findings = [*logged, *_unlisted(record, driver, on_the_bus)]
    if driver.xids is None:
        findings.append(_XIDS_UNREAD)
    for card in driver.cards:
        subject, busy = f"GPU {card.address}", _busy_samples(record, card)
        findings += [
            Finding(
                one.id, one.status, subject, one.message, one.fix, advisory=one.status == "pass"
            )
            for one in faults_of(card, driver.cards, busy, record, settings)
        ]
        if not (card.is_lost or card.has_mig_on):
            findings += against_floor(
                "gpu.few-nvlinks",
                subject,
                card.active_nvlinks,
                settings.expect.at_least.active_nvlinks,
                lambda count: units.count(count, "active NVLink"),
                "see `nvidia-smi nvlink -s`, and whether the fabric manager runs.",
            )
    return Judged(_summary(driver), findings)


def _why_no_cards(driver: GpuDriver, on_the_bus: list[PciDevice]) -> Stop:
    vendors, ids = all_vendors(), {gpu.vendor_id for gpu in on_the_bus}
    vendor = next((one for one in vendors if one.pci_id in ids or not ids), None)
    if vendor is None:
        known = units.series([f"{one.name}'s" for one in vendors])
        return Stop(f"only {known} GPUs can be asked.", 'set gpu-health = "off" in a profile.')
    problem = f"does not answer ({driver.error})" if driver.error else "lists no GPU"
    return Stop(
        f"{vendor.name}'s driver {problem}.",
        f"see `{vendor.tool}` and `dmesg`. After an update of the driver, reboot.",
    )


def _summary(driver: GpuDriver) -> str:
    cards = driver.cards
    degrees = [card.temperature_c for card in cards if card.temperature_c is not None]
    parts = [units.count(len(cards), "GPU") + (f", up to {max(degrees):.0f} °C" if degrees else "")]
    unread = {
        "ECC": all(card.has_ecc_on is None for card in cards),
        "throttling": all(card.throttles is None for card in cards),
        "Xid errors": driver.xids is None,
    }
    if gaps := [name for name, is_unread in unread.items() if is_unread]:
        parts.append(f"not readable: {units.series(gaps)}")
    return f"{'; '.join(parts)}."


def _unlisted(record: Record, driver: GpuDriver, on_the_bus: list[PciDevice]) -> Iterator[Finding]:
    hidden = list(unlisted_gpus(record, on_the_bus))
    yield from hidden
    if driver.lost_count:
        message = f"the driver has lost {units.count(driver.lost_count, 'GPU')}."
        yield Finding("gpu.lost", "fail", "GPUs", message, RESET)
    elif driver.unopened_count > len(hidden):
        message = f"the driver would not open {units.count(driver.unopened_count, 'GPU')}."
        yield Finding("gpu.unlisted", "unknown", "GPUs", message, ASK_FOR_ALL)


def _busy_samples(record: Record, card: GpuHealth) -> list[GpuSample]:
    busy = [
        sample
        for sample in (record.timeline.gpu if record.timeline else ())
        if sample.address == card.address and (sample.utilization_fraction or 0) >= _BUSY_FRACTION
    ]
    return busy if len(busy) >= _MIN_BUSY_SAMPLES else []
