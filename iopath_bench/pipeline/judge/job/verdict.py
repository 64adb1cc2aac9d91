"""The figures and the bottleneck that follow from what was seen of a job."""

from msgspec.structs import replace

from iopath_bench.pipeline.judge.feed.rates import starved_interval
from iopath_bench.pipeline.judge.job.cores import cores_left
from iopath_bench.pipeline.judge.job.doubts import is_in_doubt
from iopath_bench.pipeline.judge.job.fixes import job_fixes
from iopath_bench.pipeline.judge.job.lost_time import (
    estimated_loss,
    hidden_fraction,
    is_stretched,
    lost_in_lockstep,
)
from iopath_bench.pipeline.judge.job.reasons import Reason, bottleneck_for, find_reason
from iopath_bench.pipeline.record.feed import Stage
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.settings import Thresholds
from iopath_bench.system.record.machine import Machine


def with_verdict(feed: JobFeed, machine: Machine, settings: Thresholds) -> JobFeed:
    seen = replace(feed.evidence, free_cores=cores_left(feed, machine))
    feed = replace(feed, evidence=seen, fixes=())
    feed = _estimated(feed, machine, settings) if feed.starved_is_estimate else _measured(feed)
    if (reason := starvation_reason(feed, machine, settings)) is None:
        is_fed = feed.starved_fraction is not None and not feed.starved_is_lower_bound
        return replace(feed, bottleneck="none" if is_fed else "unknown")
    feed = replace(feed, bottleneck=bottleneck_for(reason, feed, machine))
    return replace(feed, fixes=job_fixes(feed, reason, machine))


def starvation_reason(feed: JobFeed, machine: Machine, settings: Thresholds) -> Reason | None:
    """`None` for a job that is fed, or of which too little was seen."""
    if feed.starved_fraction is not None:
        is_starved = feed.starved_fraction >= settings.warn_starved_fraction
    else:
        is_starved = any(is_stretched(feed, rank, machine) for rank in feed.ranks)
    return find_reason(feed, machine) if is_starved else None


def _estimated(feed: JobFeed, machine: Machine, settings: Thresholds) -> JobFeed:
    small = settings.warn_starved_fraction
    losses = [estimated_loss(feed, rank, machine, small) for rank in feed.ranks]
    is_doubtful = any(is_in_doubt(feed, training, small) for training in feed.trainings)
    feed = replace(
        feed,
        consumer="gpu" if any(rank.gpu_address for rank in feed.ranks) else "cpu",
        ranks=tuple(
            replace(rank, starved_fraction=loss)
            for rank, loss in zip(feed.ranks, losses, strict=True)
        ),
        starved_fraction=None,
        starved_is_lower_bound=False,
        delivered_samples_per_s=None if is_doubtful else feed.overall_samples_per_s,
    )
    known = [loss for loss in losses if loss is not None]
    worst = max(*known, lost_in_lockstep(feed)) if known else 0
    if not known or (worst < small and None in losses):  # the one unjudged may be the starved one
        return feed
    is_short = hidden_fraction(feed, machine) >= small
    return replace(feed, starved_fraction=worst, starved_is_lower_bound=is_short)


def _measured(feed: JobFeed) -> JobFeed:
    ceiling, delivered = feed.trial("ceiling"), feed.trial("delivered")
    feed = replace(
        feed,
        ceiling_samples_per_s=feed.rate("ceiling"),
        delivered_samples_per_s=feed.rate("delivered"),
        stages=(
            Stage(name="decode", samples_per_s=feed.rate("decode")),
            Stage(name="copy", samples_per_s=feed.rate("copy")),
        ),
    )
    if ceiling is None or delivered is None:
        return feed
    starved = max(0.0, 1 - delivered.samples_per_s / ceiling.samples_per_s)
    return replace(
        feed,
        starved_fraction=starved,
        starved_interval=starved_interval(ceiling, delivered),
        ranks=tuple(replace(rank, starved_fraction=starved) for rank in feed.ranks),
    )
