"""The verdict on a user's job in words, and how far it can be trusted."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pipeline.judge.feed.host import cpu_findings, other_load
from iopath_bench.pipeline.judge.feed.noise import noise_findings
from iopath_bench.pipeline.judge.job.causes import explain_reason
from iopath_bench.pipeline.judge.job.headline import verdict_finding
from iopath_bench.pipeline.judge.job.job_findings import habit_findings
from iopath_bench.pipeline.judge.job.pauses import pause_findings
from iopath_bench.pipeline.judge.job.verdict import starvation_reason
from iopath_bench.pipeline.record.job import BlindSpot, JobFeed
from iopath_bench.pipeline.settings import WatchSettings
from iopath_bench.system.record.machine import Machine

_ENOUGH_BATCHES, _ENOUGH_S = 20, 3
_BLIND_SPOTS: dict[BlindSpot, str] = {
    "other-thread": "a loader is read in a background thread. Waits for that thread are not timed.",
    "in-graph": "a tf.data iterator is driven inside a graph, where its waits cannot be timed.",
    "dropped": "it fetched faster than iopath could follow, and some waits are left out.",
    "unhooked": "part of this version of the framework could not be timed.",
    "shared-gpu": "another program uses its GPU, so the GPU's idleness was not weighed.",
    "other-runs": "it trained several times, one after another. The longest run is judged.",
    "cgroup": "its cgroup cannot be read from here, so a CPU quota or a cap on reads is not seen. "
    "Run iopath on the host, or in the job's own container.",
}


def job_findings(feed: JobFeed, machine: Machine, settings: WatchSettings) -> Iterator[Finding]:
    reason = starvation_reason(feed, machine, settings)
    verdict = verdict_finding(feed, reason, settings)
    yield verdict
    if reason:
        message, fix = explain_reason(reason, feed, machine)
        yield Finding(
            id="feed.cause",
            status=verdict.status,
            subject=feed.bottleneck,
            message=message,
            fix=fix,
        )
    lacks_cores = reason in ("full-cores", "pinned-workers", "slowed-step")
    if lacks_cores:
        yield from cpu_findings(machine, feed.evidence)
    needs_cores = lacks_cores or reason in ("no-workers", "few-workers", "few-shards")
    # A short-lived worker's last work counts as other load.
    if needs_cores and not feed.evidence.workers_started:
        yield from other_load(machine, feed.evidence)
    yield from habit_findings(feed, reason, settings)
    yield from pause_findings(feed, machine, settings)
    yield from noise_findings(feed, settings)
    yield from _caveats(feed)


def _caveats(feed: JobFeed) -> Iterator[Finding]:
    def caveat(name: str, subject: str, message: str, fix: str | None = None) -> Finding:
        status: Status = "unknown" if name == "not-seen" else "warn"
        return Finding(
            id=f"job.{name}",
            status=status,
            subject=subject,
            message=message,
            fix=fix,
            advisory=True,
        )

    for blind_spot in feed.blind_spots:
        yield caveat("not-seen", "not seen", _BLIND_SPOTS[blind_spot])
    if feed.starved_is_estimate and feed.starved_fraction is not None and feed.trainings:
        shortest = min(feed.trainings, key=lambda training: training.batches)
        if shortest.batches < _ENOUGH_BATCHES or shortest.judged_s < _ENOUGH_S:
            seen = f"{units.count(shortest.batches, 'step')} in {units.duration(shortest.judged_s)}"
            yield caveat("brief", "precision", f"only {seen} were judged.", "watch it for longer.")
    if code := feed.exit_code:
        how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        yield caveat("failed", "the job", f"it {how}.")
