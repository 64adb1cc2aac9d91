"""The one entry point: a record's measurements in, the concluded feed and its findings out."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.data.catalog import Loader
from iopath_bench.data.judge import gaps
from iopath_bench.models.catalog import Demand
from iopath_bench.pipeline.judge import starvation, storage, verification
from iopath_bench.pipeline.judge.calibration import calibrate
from iopath_bench.pipeline.judge.causes import Cause, find_cause
from iopath_bench.pipeline.judge.cold_reads import cold_read_findings
from iopath_bench.pipeline.judge.estimate import loader_never_rests, with_estimated_starvation
from iopath_bench.pipeline.judge.fixes import needs, ranked_fixes
from iopath_bench.pipeline.judge.headline import verdict_findings
from iopath_bench.pipeline.judge.host import host_findings
from iopath_bench.pipeline.judge.job_findings import job_findings
from iopath_bench.pipeline.judge.loading import loading_of
from iopath_bench.pipeline.judge.measurements import Measurements, measurements_in
from iopath_bench.pipeline.judge.parts import link_findings, stragglers
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.record.job import JobFeed


class Diagnosis(NamedTuple):
    feed: Feed | JobFeed
    findings: list[Finding]
    needs_storage_probe: bool
    """Storage may be what limits, and only a trial with more readers can tell how."""


def diagnose(
    record: Record,
    profile: Profile,
    *,
    loaders: Mapping[str, Loader] | None = None,
    demands: Mapping[str, Demand] | None = None,
) -> Diagnosis:
    """Sound at any point of a run, and for a feed that was diagnosed before.

    For a catalog model, `loaders` are those that can run here, and `demands` are what each
    accelerator takes of it.
    """
    known = measurements_in(record, profile, loaders or {})
    if known.job and known.job.starved_is_estimate:
        known = with_estimated_starvation(known, known.job)
    else:
        known = starvation.with_measured_starvation(known)
    cause = find_cause(known) if _is_starved(known) else None
    known = _with_fixes(_with_bottleneck(known, cause), cause)
    if own := known.own:
        known = known.concluding(
            restarting_samples_per_s=starvation.rate_with_restarts(own),
            supplies=starvation.supplies(own, demands or {}),
        )
    return Diagnosis(known.feed, list(_findings(known, cause)), _needs_probe(known, cause))


def _is_starved(known: Measurements) -> bool:
    feed, job = known.feed, known.job
    if feed.starved_fraction is not None:
        is_short = feed.starved_fraction >= known.thresholds.warn_starved_fraction
        return is_short and not feed.inconclusive
    return job is not None and any(loader_never_rests(known, job, rank) for rank in job.ranks)


def _with_bottleneck(known: Measurements, cause: Cause | None) -> Measurements:
    feed = known.feed
    is_lower_bound = known.job and known.job.starved_is_lower_bound
    if cause:
        known = known.concluding(bottleneck=cause.bottleneck)
    elif feed.starved_fraction is not None and not (feed.inconclusive or is_lower_bound):
        known = known.concluding(bottleneck="none")
    return known.concluding(
        stages=() if feed.starved_is_estimate else starvation.stages_alone(known)
    )


def _with_fixes(known: Measurements, cause: Cause | None) -> Measurements:
    if (model := calibrate(known, cause)) is None:
        return known
    if own := known.own:
        known = known.concluding(needs=needs(own, known.loaders[own.loader], model))
    predicted = ranked_fixes(known, cause, model) if cause else ()
    fixes = (verification.with_measured_rate(known.feed, fix, known.machine) for fix in predicted)
    return known.concluding(fixes=tuple(fixes))


def _findings(known: Measurements, cause: Cause | None) -> Iterator[Finding]:
    yield from verdict_findings(known, cause)
    yield from starvation.noise_findings(known.feed)
    yield from cold_read_findings(known)
    if known.own:
        yield from (gap.finding() for gap in gaps(known.own.dataset))
    yield from host_findings(known, cause)
    yield from link_findings(known)
    yield from stragglers(known)
    if known.job:
        yield from job_findings(known, known.job)
    yield from verification.missed_predictions(known.feed, known.machine)


def _needs_probe(known: Measurements, cause: Cause | None) -> bool:
    if cause and known.stages:  # the probes also tell what other loaders' reads would get
        return storage.stage_is_slow(known.stages, known.machine)
    return (
        cause is not None and cause.bottleneck == "unknown" and "faster-storage" in cause.remedies
    )


def storage_is_capped(record: Record) -> bool:
    """More readers got no more, so a trial of small requests would tell which kind of cap."""
    return bool(record.feed and record.machine and storage.is_capped(record.feed, record.machine))


def reads_in_flight(job: JobFeed) -> float:
    """How many readers a storage trial needs, to meet what the job met."""
    return (
        loading_of(job.worst_rank, job.judged_s).blocked * len(job.ranks) if job.was_sampled else 0
    )


def fixes_to_retry(record: Record) -> list[Fix]:
    """Those whose every trial the machine disturbed."""
    if not ((feed := record.feed) and (machine := record.machine)):
        return []
    attempts = {fix: verification.quietest_attempt(feed, fix, machine) for fix in feed.fixes}
    return [fix for fix, attempt in attempts.items() if attempt and attempt.is_disturbed]
