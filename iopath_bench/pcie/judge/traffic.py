"""What traffic shows of a link: the rate of copies over it, and the errors that it counts."""

from collections import Counter
from collections.abc import Iterable, Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status, note
from iopath_bench.pcie.devices import subject_of
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.record import DeviceLink, GpuCopy
from iopath_bench.pcie.settings import LinkSettings

_AER = {kind: f"{kind} error" for kind in ("fatal", "non-fatal", "correctable")}
_COUNTERS = _AER | {"replay": "replay", "recovery": "retraining"}


def copy_findings(
    copies: tuple[GpuCopy, ...], links: list[DeviceLink], settings: LinkSettings
) -> Iterator[Finding]:
    idle = {link.address for link in links if link.verdict == "idle"}
    shares = {link.address: link.measured_fraction for link in links}
    for copy in copies:
        subject, share = f"GPU {copy.address}", shares.get(copy.address)
        if copy.bytes_per_s is None:
            yield Finding(
                "link.not-loaded",
                "unknown",
                subject,
                f"not checked under load: {copy.error}",
                "run it where CUDA can use this GPU, while the GPU has memory free.",
                advisory=copy.address not in idle and any(one.bytes_per_s for one in copies),
            )
        elif share is not None and share < settings.warn_copy_fraction:
            yield Finding(
                "link.slow-copy",
                "warn",
                subject,
                f"host-to-device copies reach {units.bandwidth(copy.bytes_per_s)}, which is "
                f"{units.percent(share)} of what its PCIe path carries.",
                "look for other traffic, memory on another NUMA node, an IOMMU that is not in "
                "pass-through mode, or, in a virtual machine, a slower link on the host.",
            )


def error_counter_findings(
    hops: Iterable[Hop], watched_s: float | None, settings: LinkSettings
) -> Iterator[Finding]:
    """Only growth raises an alarm: a count since boot has no date."""
    for hop in hops:
        # The end that receives a bad packet counts it, so a card's fault may show only at its port.
        ends = [end for end in (hop.device, hop.port) if end]
        grown = sum((Counter(end.error_growth) for end in ends), Counter[str]())
        logged = sum((Counter(end.error_counts) for end in ends), Counter[str]())
        subject = subject_of(hop.gpu or hop.device)
        if grown and watched_s:
            message = f"its link logged {_listed(grown, _COUNTERS)} in {units.duration(watched_s)}."
            if status := _severity(grown, settings.tolerated_errors_per_s * watched_s):
                fix = "the signal is poor: reseat it with its riser or cable, and see `dmesg`."
                yield Finding("link.errors-growing", status, subject, message, fix)
            else:
                fix = "a healthy link may log that few; watch for longer to be sure."
                yield note("link.errors-growing", subject, message, fix)
        elif errors := _listed(logged, _AER):
            since = f", and none in the last {units.duration(watched_s)}" if watched_s else ""
            message = f"its link has logged {errors} since boot{since}."
            fix = "to see whether they still grow, add `--watch 60` while it is busy."
            yield note("link.errors-logged", subject, message, fix)


def _severity(grown: Counter[str], tolerated: float) -> Status | None:
    if grown["fatal"]:
        return "fail"
    # Not their sum: one bad packet is a correctable error at one end, and a replay at the other.
    return "warn" if grown["non-fatal"] or max(grown.values()) > tolerated else None


def _listed(counts: Counter[str], nouns: dict[str, str]) -> str:
    return units.series(units.count(counts[kind], nouns[kind]) for kind in nouns if counts[kind])
