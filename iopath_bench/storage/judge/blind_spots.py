"""What a run of seconds, from inside this machine, cannot know."""

import re
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.volume import Volume

_DRIVE_CACHE_BYTES = 2**28
_BURST_S = 1800  # what a cloud volume's full credit is commonly sized for
# Cloud volumes and virtual disks that present themselves as NVMe or SATA drives.
_VIRTUAL_MODEL = re.compile(r"Elastic Block Store|nvme_card|MSFT|QEMU|VMware|VBOX|Virtual", re.I)
_LARGER_FILE = "raise storage.file_bytes above that cache's size, and layout_s, in a profile."


def blind_spot_findings(results: list[StorageResult], volume: Volume | None) -> Iterator[Finding]:
    real = [result for result in results if result.complete and not result.from_memory]
    if not real:
        return
    file_bytes = max(result.file_bytes or 0 for result in real)
    run_s = max(result.runtime_s or 0 for result in real)
    if volume and _is_on_its_own_drives(volume):
        if file_bytes < _DRIVE_CACHE_BYTES:
            message = f"a drive's own cache may hold all {units.size(file_bytes)} of it."
            yield _note("storage.small-test-file", "test file", message, _LARGER_FILE)
        return
    subject = volume.mount_point if volume else "storage"
    message = (
        "a cache in a server, controller or hypervisor cannot be seen from here. If one holds the "
        f"{units.size(file_bytes)} test file, a larger dataset will be slower than these figures."
    )
    yield _note("storage.unseen-cache", subject, message, _LARGER_FILE)
    if run_s < _BURST_S:
        yield _note(
            "storage.unseen-burst",
            subject,
            f"if it is a cloud volume with burst credit, {units.duration(run_s)} may not have used "
            "that up, and its lasting rate is lower.",
            f"look up its baseline rate, or set storage.job_s above {_BURST_S} in a profile.",
        )


def _is_on_its_own_drives(volume: Volume) -> bool:
    return volume.link_bytes_per_s is not None and all(
        drive.transport in ("nvme", "sata") and not _VIRTUAL_MODEL.search(drive.detail or "")
        for drive in volume.drives
    )


def _note(finding_id: str, subject: str, message: str, fix: str) -> Finding:
    return Finding(
        id=finding_id, status="pass", subject=subject, message=message, fix=fix, advisory=True
    )
