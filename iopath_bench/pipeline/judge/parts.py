"""What single parts cost the job: a bad link, or a slow rank."""

from collections.abc import Iterator
from statistics import median

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pipeline.judge.estimate import MIN_JUDGED_S
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.storage.judge.limits import LINK_IS_FULL_FRACTION

_STRAGGLING_FRACTION = 0.9


def link_findings(known: Measurements) -> Iterator[Finding]:
    for link in known.links if known.feed.delivered_samples_per_s else ():
        if link.status not in ("warn", "fail") or (cost := _cost_of(link, known)) is None:
            continue
        if cost:
            message = f"its {link.verdict} link costs this job {cost}."
            fix = "repair it first."
            yield Finding("feed.link-costs", "warn", link.address, message, fix, advisory=True)
        else:
            message = (
                f"its {link.verdict} link does not limit this job, so a better one would not help."
            )
            fix = "a faster job may need it: see `iopath check-links`."
            yield note("feed.link-harmless", link.address, message, fix)


def _cost_of(link: DeviceLink, known: Measurements) -> str | None:
    """Empty where it costs nothing, and `None` where this run cannot tell."""
    feed, delivered = known.feed, known.feed.delivered_samples_per_s or 0
    if link.kind == "gpu":
        if fix := next((fix for fix in feed.fixes if fix.id == "faster-link" and fix.helps), None):
            return f"about {units.number(fix.predicted_samples_per_s - delivered)} samples/s"
        if feed.bottleneck == "transfer":
            return "samples, as each batch must cross it"
        return "" if feed.bottleneck == "none" or (feed.fixes and feed.rate("copy")) else None
    if feed.storage_is_untested or feed.bottleneck == "unknown" or not feed.sample_bytes:
        return None
    capacity = known.volume.link_bytes_per_s if known.volume else None
    read = delivered * feed.sample_bytes / feed.node_count
    is_full = capacity and read >= LINK_IS_FULL_FRACTION * capacity
    return (
        "samples, as its reads fill it"
        if is_full and feed.bottleneck == "storage-bandwidth"
        else ""
    )


def stragglers(known: Measurements) -> Iterator[Finding]:
    """Ranks in lockstep share one rate: the one that holds them up is then the one that waits."""
    rates, job = dict(enumerate(known.feed.rank_samples_per_s)), known.job
    fix = "compare its share of the data, its node, its CPUs and its GPU with the others'."
    if job and len(job.ranks) > 1 and job.judged_s >= MIN_JUDGED_S:
        worst, lost = job.worst_rank, job.worst_rank.starved_fraction or 0
        usual = median(rank.starved_fraction or 0 for rank in job.ranks if rank is not worst)
        if lost >= max(2 * usual, usual + known.thresholds.warn_starved_fraction):
            message = "it loses {} to its input, and the others {}."
            message = message.format(units.percent(lost), units.percent(usual))
            yield Finding("feed.straggler", "warn", f"rank {worst.number}", message, fix)
            return
        rates = rates or {r.number: r.training.samples_per_s or 0 for r in job.ranks if r.training}
    if rates and 0 < (slowest := min(rates.values())) < _STRAGGLING_FRACTION * max(rates.values()):
        message = (
            f"it gets {units.number(slowest)} samples/s, and the fastest "
            f"{units.number(max(rates.values()))}. Ranks that wait for each other would get "
            f"{units.number(slowest * len(rates))} in all."
        )
        yield Finding(
            "feed.straggler", "warn", f"rank {min(rates, key=rates.__getitem__)}", message, fix
        )
