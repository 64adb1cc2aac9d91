"""The verdict of `saturate`, weighed for a node and not for a job."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.audit.judge.outcomes import Judged, Stop, against_floor
from iopath_bench.audit.settings import AuditSettings, Floors
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.feed import Feed, FeedVerdict

_THE_NODES_FAULT = ("storage-bandwidth", "storage-iops", "storage-latency", "transfer")
_VERDICTS = ("feed.starvation", "feed.cause")


def judge(record: Record, settings: AuditSettings, found: list[Finding]) -> Judged | Stop:
    feed = record.feed
    verdict = next((one for one in found if one.id == "feed.starvation"), None)
    if feed is None or verdict is None:
        return Stop("it gave no verdict.")
    if verdict.status == "unknown" and _is_noisy_but_fit(feed, record):
        found = [replace(one, status="warn") if one is verdict else one for one in found]
    findings = [_weighed(one, feed) if one.id in _VERDICTS else one for one in found]
    findings += _floors(feed, settings.expect.at_least)
    return Judged(verdict.message, findings)


def _is_noisy_but_fit(feed: FeedVerdict, record: Record) -> bool:
    """It may or may not be fed, but no starved fraction in its interval would fail the node."""
    limits, interval = record.settings["saturate"], feed.starved_interval
    warn, fail = limits["warn_starved_fraction"], limits["fail_starved_fraction"]
    is_cached = isinstance(feed, Feed) and feed.cold_reads == "from-cache"
    return interval is not None and not is_cached and warn <= interval.high < fail


def _weighed(finding: Finding, feed: FeedVerdict) -> Finding:
    """A stock loader that is short of CPU is usual on a healthy node."""
    is_usual = finding.status == "fail" and feed.bottleneck not in _THE_NODES_FAULT
    return replace(finding, subject="feed", status="warn" if is_usual else finding.status)


def _floors(feed: FeedVerdict, floors: Floors) -> Iterator[Finding]:
    def rate(value: float) -> str:
        return f"{units.number(value)} samples/s"

    fed = None if feed.starved_fraction is None else 1 - feed.starved_fraction
    see_cause = "see the cause, and its fixes."
    yield from against_floor(
        "feed.below-floor",
        "ceiling",
        feed.ceiling_samples_per_s,
        floors.ceiling_samples_per_s,
        rate,
        "the step itself is slow: see the GPU's health, and its power limit.",
    )
    delivered, floor = feed.delivered_samples_per_s, floors.delivered_samples_per_s
    yield from against_floor("feed.below-floor", "delivered", delivered, floor, rate, see_cause)
    yield from against_floor(
        "feed.below-floor", "share fed", fed, floors.fed_fraction, units.percent, see_cause
    )
