"""How far a run's own noise lets its verdict be trusted."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.record.feed import FeedVerdict
from iopath_bench.pipeline.settings import Thresholds

_NOISY_MARGIN_FRACTION = 0.05
# A loss that sits on a threshold always straddles it. Known this closely, its side matters little.
_NARROW_INTERVAL = 0.05
MEASURE_AGAIN = "run it again on a quiet machine, or lengthen saturate.timing in a profile."


def is_too_noisy(feed: FeedVerdict, settings: Thresholds) -> bool:
    """To tell fed from starved."""
    interval, threshold = feed.starved_interval, settings.warn_starved_fraction
    if interval is None or not interval.low < threshold <= interval.high:
        return False
    if feed.consumer == "cpu" and _waits_agree(feed, threshold):
        return False
    is_fed = (feed.starved_fraction or 0) < threshold
    if feed.consumer == "emulated" and is_fed and _never_ran_dry(feed):
        return False
    return interval.high - interval.low > _NARROW_INTERVAL


def _never_ran_dry(feed: FeedVerdict) -> bool:
    """An emulated step hides any shorter wait. The scatter is then only in when steps were seen."""
    delivered, ceiling = feed.trial("delivered"), feed.rate("ceiling")
    if delivered is None or not ceiling:
        return False
    rate = ceiling / max(1, len(delivered.rank_samples_per_s))
    return all(
        one.wait_s is not None and one.wait_s < one.samples / rate for one in delivered.steps
    )


def _waits_agree(feed: FeedVerdict, threshold: float) -> bool:
    """Steps on the CPU are few and uneven, so their interval is wide whatever the loader does.

    But nothing overlaps such a step. Each wait is lost, and at most the loader's own time besides.
    """
    delivered, decode = feed.trial("delivered"), feed.rate("decode")
    if delivered is None or not decode:
        return False
    waits_s = sum(step.wait_s or 0 for step in delivered.steps)
    waiting = waits_s / (delivered.end_s - delivered.start_s)
    if (feed.starved_fraction or 0) >= threshold:
        return waiting >= threshold + _NARROW_INTERVAL
    return waiting + delivered.samples_per_s / decode < threshold


def lost_in_words(feed: FeedVerdict, settings: Thresholds) -> str:
    """With the interval, where a threshold lies inside it."""
    lost, interval = f"{units.percent(feed.starved_fraction or 0)} lost", feed.starved_interval
    thresholds = (settings.warn_starved_fraction, settings.fail_starved_fraction)
    if interval and any(interval.low < threshold <= interval.high for threshold in thresholds):
        return f"{lost}; 95% interval {interval.low:.0%} to {interval.high:.0%}"
    return lost


def too_noisy_message(name: str, feed: FeedVerdict) -> str:
    assert feed.starved_interval is not None
    return (
        f"the run was too noisy to tell whether {name} is fed: it loses between "
        f"{feed.starved_interval.low:.0%} and {feed.starved_interval.high:.0%} (95% interval)."
    )


def noise_findings(feed: FeedVerdict, settings: Thresholds) -> Iterator[Finding]:
    delivered, interval = feed.trial("delivered"), feed.starved_interval
    if delivered is None or feed.starved_fraction is None or is_too_noisy(feed, settings):
        return
    if interval is None:
        message = "too few batches arrived in time to tell how steady the rate is."
    elif (margin := delivered.margin_fraction or 0) > _NOISY_MARGIN_FRACTION:
        low, high = units.percent(interval.low), units.percent(interval.high)
        loss = f", and the loss lies between {low} and {high}" if low != high else ""
        rate = f"the rate is known to ±{units.percent(margin)}"
        message = f"the run was noisy: {rate}{loss} (95% interval)."
    else:
        return
    yield Finding(
        id="feed.noisy",
        status="warn",
        subject="precision",
        message=message,
        fix=MEASURE_AGAIN,
        advisory=True,
    )
