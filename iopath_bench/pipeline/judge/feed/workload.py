"""Says what the verdict on a user's own loader and step rests on."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pipeline.judge.feed import noise
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.settings import Thresholds
from iopath_bench.system.sampling.totals import evidence_for

_MOSTLY_FRACTION = 0.5


def qualified(record: Record, feed: JobFeed, limits: Thresholds) -> tuple[JobFeed, list[Finding]]:
    """The feed and the findings, with no cause or fix for a run that has no verdict."""
    is_noisy = noise.is_too_noisy(feed, limits)

    def reworded() -> Iterator[Finding]:
        for finding in record.findings:
            is_verdict = finding.id == "feed.starvation"
            if is_verdict and is_noisy:
                message = noise.too_noisy_message(feed.name, feed)
                yield replace(finding, status="unknown", message=message, fix=noise.MEASURE_AGAIN)
            elif is_verdict and finding.status == "pass" and not _read_storage(record, feed):
                caveat = "Few or no reads from storage were seen: a cold first epoch may be slower."
                yield replace(finding, message=f"{finding.message} {caveat}")
            elif finding.id != "feed.cause" or not is_noisy:
                yield finding

    return replace(feed, bottleneck="unknown", fixes=()) if is_noisy else feed, list(reworded())


def _read_storage(record: Record, feed: JobFeed) -> bool:
    """iopath leaves the page cache as it finds it, so files that fit are soon read from there."""
    delivered = feed.trial("delivered")
    if not (delivered and record.timeline and record.machine):
        return False
    share = evidence_for(delivered, record.timeline, record.machine).storage_read_fraction
    return (share or 0) >= _MOSTLY_FRACTION
