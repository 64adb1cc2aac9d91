"""The one entry point: a record's measurements in, the concluded feed and its findings out."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.data.catalog import Loader
from iopath_bench.models.catalog import Demand
from iopath_bench.pipeline.judge.feed import bottleneck, verification
from iopath_bench.pipeline.judge.feed.calibration import Calibration
from iopath_bench.pipeline.judge.feed.findings import feed_findings
from iopath_bench.pipeline.judge.feed.fixes import needs, ranked_fixes
from iopath_bench.pipeline.judge.feed.host import host_findings
from iopath_bench.pipeline.judge.feed.parts import part_findings
from iopath_bench.pipeline.judge.feed.rates import with_conclusions
from iopath_bench.pipeline.judge.feed.workload import qualified
from iopath_bench.pipeline.judge.job.findings import job_findings
from iopath_bench.pipeline.judge.job.loading import loading_of
from iopath_bench.pipeline.judge.job.verdict import starvation_reason, with_verdict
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
    """Sound at any point of a run, and for a feed that was diagnosed before."""
    feed, machine = record.feed, record.machine
    assert feed is not None and machine is not None
    if isinstance(feed, JobFeed):
        own = profile.watch if record.command == "watch" else profile.saturate
        limits = replace(
            profile.watch,
            warn_starved_fraction=own.warn_starved_fraction,
            fail_starved_fraction=own.fail_starved_fraction,
        )
        job = with_verdict(feed, machine, limits)
        findings = list(job_findings(job, machine, limits))
        is_storage = starvation_reason(job, machine, limits) == "storage"
        is_due = is_storage and job.bottleneck == "unknown"
        if not job.starved_is_estimate:
            job, findings = qualified(replace(record, findings=findings), job, limits)
        job = replace(job, fixes=verification.measured_fixes(job, machine))
        return Diagnosis(job, [*findings, *verification.missed_predictions(job, machine)], is_due)
    feed = with_conclusions(feed, machine, demands or {}, profile.saturate, record.volume)
    from_disk = [result for result in record.storage if not result.from_memory]
    known = Calibration(feed=feed, machine=machine, loaders=loaders or {}, fio=from_disk)
    if loaders and known.is_possible:
        fixes = ranked_fixes(known, record.links) if feed.is_starved else ()
        feed = replace(feed, needs=needs(known), fixes=fixes)
    feed = replace(feed, fixes=verification.measured_fixes(feed, machine))
    findings = [
        *feed_findings(feed, machine, record.volume, profile.saturate),
        *host_findings(feed, machine),
        *part_findings(feed, record.links, record.volume),
        *verification.missed_predictions(feed, machine),
    ]
    is_due = feed.is_starved and bottleneck.storage_may_limit(feed, machine)
    return Diagnosis(feed, findings, is_due)


def storage_is_capped(record: Record) -> bool:
    """More readers got no more, so a trial of small requests would tell which kind of cap."""
    assert record.feed is not None and record.machine is not None
    return bottleneck.storage_is_capped(record.feed, record.machine)


def reads_in_flight(feed: JobFeed) -> float:
    """How many readers a storage trial needs, to meet what the job met."""
    return loading_of(feed, feed.worst_rank).blocked * len(feed.ranks)


def fixes_to_retry(record: Record) -> list[Fix]:
    """Those whose trials the machine disturbed."""
    assert record.feed is not None and record.machine is not None
    return verification.disturbed_fixes(record.feed, record.machine)
