"""What copying to each GPU showed, and which GPUs it did not reach."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pcie.record import DeviceLink, GpuCopy
from iopath_bench.pcie.settings import LinkSettings


def copy_findings(
    copies: tuple[GpuCopy, ...], links: list[DeviceLink], settings: LinkSettings
) -> Iterator[Finding]:
    by_address = {link.address: link for link in links}
    none_loaded = not any(copy.bytes_per_s for copy in copies)
    for copy in copies:
        link = by_address.get(copy.address)
        share = link.measured_fraction if link else None
        if copy.bytes_per_s is None:
            yield Finding(
                id="link.not-loaded",
                status="unknown",
                subject=f"GPU {copy.address}",
                message=f"not checked under load: {copy.error}",
                fix="run it where CUDA can use this GPU, while the GPU has memory free.",
                advisory=not none_loaded and (link is None or link.verdict != "idle"),
            )
        elif share is not None and share < settings.warn_copy_fraction:
            yield Finding(
                id="link.slow-copy",
                status="warn",
                subject=f"GPU {copy.address}",
                message=f"copies reach {units.bandwidth(copy.bytes_per_s)}, which is "
                f"{units.percent(share)} of what its path carries.",
                fix="look for other traffic, memory on another NUMA node, an IOMMU that is not in "
                "pass-through mode, or, in a virtual machine, a slower link on the host.",
            )
