"""What single parts cost the job: a bad link, or a slow rank."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.storage.judge.limits import LINK_IS_FULL_FRACTION
from iopath_bench.system.record.volume import Volume

_STRAGGLING_FRACTION = 0.9


def part_findings(feed: Feed, links: list[DeviceLink], volume: Volume | None) -> Iterator[Finding]:
    if feed.delivered_samples_per_s:
        for link in links:
            if link.status in ("warn", "fail") and _was_tested(feed, link):
                yield _link_cost(feed, link, volume)
    yield from _straggler(feed)


def _was_tested(feed: Feed, link: DeviceLink) -> bool:
    if link.kind != "gpu":
        return not feed.storage_is_untested and feed.bottleneck != "unknown"
    return feed.bottleneck == "none" or bool(feed.fixes)


def _link_cost(feed: Feed, link: DeviceLink, volume: Volume | None) -> Finding:
    delivered = feed.delivered_samples_per_s or 0
    if link.kind == "gpu":
        fix = next((fix for fix in feed.fixes if fix.id == "faster-link" and fix.helps), None)
        cost = f"about {units.number(fix.predicted_samples_per_s - delivered)} " if fix else None
    else:
        capacity = volume.link_bytes_per_s if volume else None
        read = delivered * feed.sample_bytes / feed.node_count
        is_full = capacity and read >= LINK_IS_FULL_FRACTION * capacity
        cost = "" if is_full and feed.bottleneck == "storage-bandwidth" else None
    harmless = "does not limit this job, so a better one would give it no more samples."
    return Finding(
        id="feed.link-harmless" if cost is None else "feed.link-costs",
        status="pass" if cost is None else "warn",
        subject=link.address,
        message=f"its {link.verdict} link "
        + (harmless if cost is None else f"costs this job {cost}samples each second."),
        fix="a faster job may need it: see `iopath check-links`."
        if cost is None
        else "repair it first.",
        advisory=True,
    )


def _straggler(feed: Feed) -> Iterator[Finding]:
    delivered = feed.trial("delivered")
    rates = delivered.rank_samples_per_s if delivered else ()
    if rates and min(rates) < _STRAGGLING_FRACTION * max(rates):
        yield Finding(
            id="feed.straggler",
            status="warn",
            subject=f"rank {rates.index(min(rates))}",
            message=f"it gets {units.number(min(rates))} samples/s, and the fastest "
            f"{units.number(max(rates))}. Ranks that wait for each other would get "
            f"{units.number(min(rates) * len(rates))} in all.",
            fix="compare its node, NUMA placement and GPU with the others'.",
        )
