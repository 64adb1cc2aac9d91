"""How much of a measured ceiling is lost, and whether the run was steady enough to tell."""

import math
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.structs import Interval
from iopath_bench.models.catalog import Demand
from iopath_bench.pipeline.judge.cold_reads import coldness
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.feed import Feed, FeedVerdict, Stage, Supply, Trial

MEASURE_AGAIN = "run it again on a quiet machine, or lengthen saturate.timing in a profile."
_NOISY_MARGIN_FRACTION = 0.05
# A figure that sits on a threshold always straddles it. Known this closely, either side will do.
_NARROW_INTERVAL = 0.05
_MIN_COLD_FRACTION = 0.5
_MIN_RESTART_FRACTION = 0.05
_LOADERS_THAT_KEEP_WORKERS = ("fast", "gpu")  # ImageLoader


def with_measured_starvation(known: Measurements) -> Measurements:
    feed, cold = known.feed, coldness(known)
    is_cached = cold is not None and cold.source in ("from-cache", "from-memory")
    known = known.concluding(
        cache="warm" if is_cached and feed.cache else feed.cache,
        cold_reads=cold.source if cold else None,
        ceiling_samples_per_s=feed.rate("ceiling"),
        delivered_samples_per_s=feed.rate("delivered"),
        first_epoch_samples_per_s=None if is_cached else feed.rate("first-epoch"),
    )
    if not ((ceiling := feed.trial("ceiling")) and (delivered := feed.trial("delivered"))):
        return known
    starved = max(0.0, 1 - delivered.samples_per_s / ceiling.samples_per_s)
    known = known.concluding(
        starved_fraction=starved, starved_interval=_starved_interval(ceiling, delivered)
    )
    if job := known.job:
        ranks = tuple(replace(rank, starved_fraction=starved) for rank in job.ranks)
        known = known.concluding(ranks=ranks)
    threshold = known.thresholds.warn_starved_fraction
    if _is_too_noisy(known.feed, ceiling, delivered, threshold):
        return known.concluding(inconclusive="noise")
    if cold and cold.source == "from-cache" and starved < threshold:
        # It may be fed only by the cache, unless the part that came from the disk would be enough.
        from_disk = cold.storage_fraction * (_storage_stage(known).samples_per_s or 0)
        is_enough = (
            cold.storage_fraction >= _MIN_COLD_FRACTION and from_disk >= ceiling.samples_per_s
        )
        if known.feed.storage_is_untested and not is_enough:
            return known.concluding(inconclusive="cached-reads")
    return known


def _starved_interval(ceiling: Trial, delivered: Trial) -> Interval | None:
    if ceiling.margin_fraction is None or delivered.margin_fraction is None:
        return None
    share = delivered.samples_per_s / ceiling.samples_per_s
    margin = share * math.hypot(ceiling.margin_fraction, delivered.margin_fraction)
    return Interval(max(0.0, 1 - share - margin), min(1.0, max(0.0, 1 - share + margin)))


def _is_too_noisy(feed: FeedVerdict, ceiling: Trial, delivered: Trial, threshold: float) -> bool:
    """To tell fed from starved. Where the step is not on a GPU, its waits may settle that."""
    interval, is_fed = feed.starved_interval, (feed.starved_fraction or 0) < threshold
    if interval is None or not interval.low < threshold <= interval.high:
        return False
    if interval.high - interval.low <= _NARROW_INTERVAL:
        return False
    if feed.consumer == "emulated" and is_fed:
        # It hides any wait shorter than a step. The scatter is only in when steps were seen.
        rate = ceiling.samples_per_s / max(1, len(delivered.rank_samples_per_s))
        return any(
            one.wait_s is None or one.wait_s >= one.samples / rate for one in delivered.steps
        )
    if feed.consumer == "cpu" and (decode := feed.rate("decode")):
        # Its steps are few and uneven, so their interval is wide whatever the loader does. But
        # nothing overlaps such a step: each wait is lost, and at most the loader's time besides.
        waits_s = sum(step.wait_s or 0 for step in delivered.steps)
        waiting = waits_s / (delivered.end_s - delivered.start_s)
        if is_fed:
            return waiting + delivered.samples_per_s / decode >= threshold
        return waiting < threshold + _NARROW_INTERVAL
    return True


def noise_findings(feed: FeedVerdict) -> Iterator[Finding]:
    delivered, interval = feed.trial("delivered"), feed.starved_interval
    if delivered is None or feed.starved_fraction is None or feed.inconclusive == "noise":
        return
    if interval is None:
        message = "too few batches arrived in time to tell how steady the rate is."
    elif (margin := delivered.margin_fraction or 0) > _NOISY_MARGIN_FRACTION:
        low, high = units.percent(interval.low), units.percent(interval.high)
        lost = f", and between {low} and {high} is lost" if low != high else ""
        rate = f"the rate is known to ±{units.percent(margin)}"
        message = f"the run was noisy: {rate}{lost} (95% interval)."
    else:
        return
    yield Finding("feed.noisy", "warn", "precision", message, MEASURE_AGAIN, advisory=True)


def stages_alone(known: Measurements) -> tuple[Stage, ...]:
    feed, own, copy = known.feed, known.own, known.feed.rate("copy")
    copied_bytes = own.batch_bytes / own.batch_size if own and own.batch_bytes else None
    return (
        Stage("storage", None) if feed.storage_is_untested else _storage_stage(known),
        Stage("decode", feed.rate("decode")),
        Stage("copy", copy, copy * copied_bytes if copy and copied_bytes else None),
    )


def _storage_stage(known: Measurements) -> Stage:
    """A trial of a user's files counts files, or pieces of them, and not the job's samples."""
    rate, sample_bytes = known.feed.rate("storage"), known.feed.sample_bytes
    counted_bytes = known.job.probed_file_bytes if known.job else sample_bytes
    if not (rate and counted_bytes):
        return Stage("storage", None)
    samples_per_s = rate * (counted_bytes / sample_bytes) if sample_bytes else None
    return Stage("storage", samples_per_s, rate * counted_bytes)


def rate_with_restarts(feed: Feed) -> float | None:
    """iopath's workers live on from one epoch to the next. A DataLoader's do not, by default."""
    trial, dataset = feed.trial("delivered"), feed.dataset
    restarts = feed.framework == "torch" and feed.loader not in _LOADERS_THAT_KEEP_WORKERS
    is_whole = dataset.fully_listed and not dataset.generated
    if not (trial and trial.first_step_s and feed.workers and restarts and is_whole):
        return None
    step_s = feed.rank_count * feed.batch_size / trial.samples_per_s
    # A starved job's workers would be busy anyway while they make their first batches.
    making_s = feed.workers * step_s if feed.bottleneck != "none" else 0
    # Only on the CPU does the first step end before its call returns.
    restart_s = trial.first_step_s - making_s - (step_s if feed.consumer == "cpu" else 0)
    share = restart_s * trial.samples_per_s / max(1, dataset.sample_count)
    return trial.samples_per_s / (1 + share) if share >= _MIN_RESTART_FRACTION else None


def supplies(feed: Feed, demands: Mapping[str, Demand]) -> tuple[Supply, ...]:
    storage, decode = feed.rate("storage"), feed.rate("decode")
    if feed.consumer != "cpu" or storage is None or decode is None:
        return ()
    return tuple(
        Supply(
            accelerator=name,
            demand_samples_per_s=demand.samples_per_s,
            demand_source=demand.source,
            supplied_fraction=min(storage, decode) / demand.samples_per_s / feed.rank_count,
        )
        for name, demand in demands.items()
    )
