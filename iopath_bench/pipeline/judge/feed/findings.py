"""The verdict on a feed, and everything that qualifies it."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.data.judge.coverage import gaps
from iopath_bench.pipeline.judge.feed import noise
from iopath_bench.pipeline.judge.feed.causes import explain_cause
from iopath_bench.pipeline.judge.feed.cold_reads import cold_read_findings
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.fixes import best_fix
from iopath_bench.pipeline.settings import SaturateSettings, Thresholds
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.volume import Volume

_CONSUMERS = {"gpu": "this GPU", "cpu": "this CPU", "emulated": "the emulated accelerator"}
_RANKS = {"gpu": "GPUs", "cpu": "ranks", "emulated": "emulated GPUs"}
_NOT_MODELLED = ("contention", "transfer", "unknown")


def feed_findings(
    feed: Feed, machine: Machine, volume: Volume | None, settings: SaturateSettings
) -> Iterator[Finding]:
    if feed.starved_fraction is not None:
        verdict = _verdict(feed, settings)
        yield verdict
        if feed.is_starved:
            yield _cause(feed, machine, verdict.status)
    yield from noise.noise_findings(feed, settings)
    yield from cold_read_findings(feed, volume)
    yield from (gap.finding() for gap in gaps(feed.dataset))


def starvation_status(starved_fraction: float, settings: Thresholds) -> Status:
    if starved_fraction >= settings.fail_starved_fraction:
        return "fail"
    return "warn" if starved_fraction >= settings.warn_starved_fraction else "pass"


def _verdict(feed: Feed, settings: Thresholds) -> Finding:
    def finding(status: Status, message: str, fix: str | None = None) -> Finding:
        return Finding(
            id="feed.starvation", status=status, subject=feed.model, message=message, fix=fix
        )

    if feed.inconclusive == "noise":
        return finding("unknown", noise.too_noisy_message(feed.model, feed), noise.MEASURE_AGAIN)
    ceiling, delivered = feed.ceiling_samples_per_s or 0, feed.delivered_samples_per_s or 0
    many = f"{feed.rank_count} {_RANKS[feed.consumer]}"
    rates = (
        f"{feed.model} gets {units.number(min(delivered, ceiling))} of the "
        f"{units.number(ceiling)} samples/s that "
        f"{many if feed.rank_count > 1 else _CONSUMERS[feed.consumer]} can take"
    )
    if feed.inconclusive == "cached-reads":
        return finding("unknown", f"the disk could not be tested. From a cache, {rates}.")
    sentences = [f"{rates} ({noise.lost_in_words(feed, settings)}).", *_conditions(feed, settings)]
    return finding(starvation_status(feed.starved_fraction or 0, settings), " ".join(sentences))


def _conditions(feed: Feed, settings: Thresholds) -> Iterator[str]:
    """What the rate rests on, and the large losses that it leaves out."""
    ceiling, starved = feed.ceiling_samples_per_s or 1, feed.starved_fraction or 0

    def rate_and_loss(rate: float) -> str:
        return f"{units.number(rate)} ({units.percent(max(0, 1 - rate / ceiling))} lost)"

    def loses_more(rate: float, by: float) -> bool:
        return 1 - rate / ceiling >= starved + by

    if rate := feed.restarting_samples_per_s:
        yield (
            "That holds only with persistent_workers=True: workers that restart for each epoch "
            f"would give about {rate_and_loss(rate)}."
        )
    first = feed.first_epoch_samples_per_s
    if first and loses_more(first, settings.fail_starved_fraction):
        yield f"That is from the page cache: the first epoch gets {rate_and_loss(first)}."
    delivered = feed.trial("delivered")
    ranks = delivered.rank_samples_per_s if delivered else ()
    if ranks and loses_more(lockstep := min(ranks) * len(ranks), settings.warn_starved_fraction):
        yield f"Ranks that wait for the slowest would get {rate_and_loss(lockstep)}."
    if feed.storage_is_untested:
        yield "Its reads came from memory, so the disk's own speed is unknown."
    for gap in gaps(feed.dataset):
        if gap.is_large:
            yield f"But {gap.message}"


def _cause(feed: Feed, machine: Machine, status: Status) -> Finding:
    message, fix = explain_cause(feed, machine)
    if best := best_fix(feed.fixes):
        fix = f"{best.title} ({best.how})."
    elif feed.fixes and feed.bottleneck not in _NOT_MODELLED and not feed.has_a_worker_per_shard:
        fix = "two of the changes below together: none gains much alone."
    return Finding(
        id="feed.cause", status=status, subject=feed.bottleneck, message=message, fix=fix
    )
