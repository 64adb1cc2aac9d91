"""The verdict and its cause in words. It tells of all large waste, not the input's alone."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.data.judge import gaps
from iopath_bench.pipeline.judge.causes import Cause, reads_in_words
from iopath_bench.pipeline.judge.estimate import conflicting_loops, trains_elsewhere
from iopath_bench.pipeline.judge.job_findings import pauses_of, unexplained_gpu_idle_fraction
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.judge.starvation import MEASURE_AGAIN
from iopath_bench.pipeline.record.fixes import best_fix
from iopath_bench.pipeline.record.job import JobFeed

Verdict = tuple[Status, str, str | None]

_CONSUMERS = {"gpu": "this GPU", "cpu": "this CPU", "emulated": "the emulated accelerator"}
_RANKS = {"gpu": "GPUs", "cpu": "ranks", "emulated": "emulated GPUs"}
_WITH_A_CEILING = "measure the lost time with `iopath saturate --workload`."
_FROM_INSIDE = "start it as `iopath watch -- COMMAND`, to time its waits."
_NOT_TIMED = (
    "iopath times a DataLoader, an ImageLoader or tf.data that the main thread reads. For any "
    "other input, use `iopath saturate --workload`."
)


def verdict_findings(known: Measurements, cause: Cause | None) -> Iterator[Finding]:
    feed = known.feed
    if known.job and feed.starved_is_estimate:
        status, message, fix = _estimated(known, known.job, cause)
    elif feed.starved_fraction is not None:
        status, message, fix = _measured(known)
    else:
        return
    yield Finding("feed.starvation", status, feed.name, message, fix)
    if cause:
        message = " ".join([cause.message, *_room_for_reads(known)])
        yield Finding("feed.cause", status, cause.bottleneck, message, _what_to_do(known, cause))


def _status(known: Measurements) -> Status:
    starved, thresholds = known.feed.starved_fraction or 0, known.thresholds
    if starved >= thresholds.fail_starved_fraction:
        return "fail"
    return "warn" if starved >= thresholds.warn_starved_fraction else "pass"


def _what_to_do(known: Measurements, cause: Cause) -> str | None:
    """Without the stages alone, the advice covers changes that no fix is predicted for."""
    fixes = known.feed.fixes if known.stages else ()
    if best := best_fix(fixes):
        return f"{best.title} ({best.how})."
    if any(fix.id in cause.remedies for fix in fixes):
        return "two of the changes below together: none gains much alone."
    return cause.advice


def _room_for_reads(known: Measurements) -> Iterator[str]:
    """A job that is short of CPU may find storage short next."""
    feed, stages = known.feed, known.stages
    if feed.bottleneck != "cpu" or stages is None or feed.storage_is_untested:
        return
    if stages.storage.samples_per_s <= stages.ceiling.samples_per_s:
        yield f"Storage would limit it at {reads_in_words(known)}."
    elif any(fix.helps for fix in feed.fixes if fix.id in ("faster-storage", "cache")):
        yield "Reads take a part of the workers' time too."
    elif feed.cache == "warm":
        yield "Reads, from the page cache, have room to spare."
    else:
        yield "The disk has room to spare."


def _measured(known: Measurements) -> Verdict:
    feed, interval = known.feed, known.feed.starved_interval
    span = f"{interval.low:.0%} to {interval.high:.0%}" if interval else ""
    if feed.inconclusive == "noise":
        message = f"the run was too noisy to tell whether {feed.name} is fed: it loses {span}"
        return "unknown", f"{message} (95% interval).", MEASURE_AGAIN
    consumer = _CONSUMERS[feed.consumer] if known.own or feed.consumer == "emulated" else "its step"
    if feed.rank_count > 1:
        consumer = f"{feed.rank_count} {_RANKS[feed.consumer]}"
    ceiling, delivered = feed.ceiling_samples_per_s or 0, feed.delivered_samples_per_s or 0
    rates = (
        f"{feed.name} gets {units.number(min(delivered, ceiling))} of the "
        f"{units.number(ceiling)} samples/s that {consumer} can take"
    )
    if feed.inconclusive == "cached-reads":
        return "unknown", f"the disk could not be tested. From a cache, {rates}.", None
    lost = f"{units.percent(feed.starved_fraction or 0)} lost"
    thresholds = known.thresholds.warn_starved_fraction, known.thresholds.fail_starved_fraction
    if interval and any(interval.low < threshold <= interval.high for threshold in thresholds):
        lost += f"; 95% interval {span}"
    return _status(known), " ".join([f"{rates} ({lost}).", *_conditions(known, ceiling)]), None


def _conditions(known: Measurements, ceiling: float) -> Iterator[str]:
    """What the rate rests on, and the large waste that it leaves out."""
    feed, own, thresholds = known.feed, known.own, known.thresholds

    def with_share(rate: float) -> str:
        return f"{units.number(rate)} ({units.percent(max(0, 1 - rate / ceiling))} lost)"

    def loses_more(rate: float, by: float) -> bool:
        return 1 - rate / ceiling >= (feed.starved_fraction or 0) + by

    if own and (rate := own.restarting_samples_per_s):
        yield (
            "That holds only with persistent_workers=True: workers that restart for each epoch "
            f"would give about {with_share(rate)}."
        )
    first = feed.first_epoch_samples_per_s
    if first and loses_more(first, thresholds.fail_starved_fraction):
        yield f"That is from the page cache: the first epoch gets {with_share(first)}."
    rates = feed.rank_samples_per_s
    if rates and loses_more(lockstep := min(rates) * len(rates), thresholds.warn_starved_fraction):
        yield f"Ranks that wait for the slowest would get {with_share(lockstep)}."
    if feed.storage_is_untested:
        yield "Its reads came from memory, so the disk's own speed is unknown."
    delivered = feed.trial("delivered")
    is_from_storage = delivered and (delivered.evidence.storage_read_fraction or 0) >= 0.5
    if feed.cache is None and feed.bottleneck == "none" and not (first or is_from_storage):
        yield (
            "Few or no reads from storage were seen: a cold first epoch may be slower. Measure "
            "that with --cache cold."
        )
    yield from (f"But {gap.message}" for gap in (gaps(own.dataset) if own else ()) if gap.is_large)


def _estimated(known: Measurements, job: JobFeed, cause: Cause | None) -> Verdict:
    rate, others = job.delivered_samples_per_s, _other_waste(known, job)
    pace = f"at {units.number(rate)} samples/s" if rate else ""
    next_step = _WITH_A_CEILING if job.trainings or job.is_launched else _FROM_INSIDE
    status, fix = _status(known), None
    if job.starved_fraction is not None:
        subject = "its training" if others else "it"
        if job.trainings and all(one.loader.is_evaluation for one in job.trainings):
            subject = "its loop, which runs without gradients,"
        about = "at least" if job.starved_is_lower_bound else "an estimated"
        message = f"{subject} loses {about} {units.percent(job.starved_fraction)} to its input"
        message += f", {pace}." if pace and not others else "."
        if job.starved_is_lower_bound and status == "pass":
            status, fix = "unknown", next_step
            if job.consumer == "gpu":
                message += " A rank that waits for another keeps its GPU busy, which can hide more."
            else:
                message += (
                    " The step and the loader share the cores, which can slow the step unseen."
                )
    elif cause:
        status, fix = "warn", next_step
        message = "its loader is never idle, so it slows the job, but by how much is unknown."
    else:
        status, (message, fix) = "unknown", _why_unjudged(known, job)
    if others:
        runs = f"runs {pace}, and " if pace else ""
        message = f"it {runs}{units.series(others)}. {message[0].upper()}{message[1:]}"
    return status, message, fix


def _other_waste(known: Measurements, job: JobFeed) -> list[str]:
    pauses = pauses_of(known, job)
    shares = {
        "saving checkpoints": pauses.saving,
        "evaluating": pauses.evaluating,
        "between epochs": pauses.between_epochs,
    }
    parts: list[str] = []
    for name, share in sorted(shares.items(), key=lambda item: -item[1]):
        if share >= known.thresholds.warn_starved_fraction:
            percent = units.percent(share)
            parts.append(f"{percent} {name}" if parts else f"spends {percent} of its time {name}")
    if idle := unexplained_gpu_idle_fraction(known, job):
        parts.append(f"leaves its GPU idle for {units.percent(idle)} of each step, even when fed")
    return parts


def _why_unjudged(known: Measurements, job: JobFeed) -> tuple[str, str]:
    small = known.thresholds.warn_starved_fraction
    for training in job.trainings:
        if training.batches and trains_elsewhere(job, training, small):
            return "the loop that was timed may not be the one that trains.", _NOT_TIMED
        if loops := conflicting_loops(training, small):
            fed, starved = loops
            message = (
                f"the loop at {starved.where} waits for input for "
                f"{units.percent(starved.wait_fraction)} of its time, and the one at {fed.where} "
                f"for {units.percent(fed.wait_fraction)}. Nothing shows which of them trains."
            )
            return message, _WITH_A_CEILING
    if job.trainings and not {"other-thread", "in-graph"} & set(job.blind_spots):
        return "too little steady training was seen to judge its input.", "watch it for longer."
    message = (
        "no training loop was timed, and from outside nothing shows whether it waits for input."
    )
    if (idle := job.max_gpu_idle_fraction) is not None:
        message = f"its GPU is idle for {units.percent(idle)} of the time, but {message}"
    return message, _NOT_TIMED if job.is_launched else _FROM_INSIDE
