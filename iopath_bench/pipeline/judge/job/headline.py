"""The verdict on a user's job, which tells of every large loss and not of the input's alone."""

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pipeline.judge.feed.findings import starvation_status
from iopath_bench.pipeline.judge.job.doubts import conflicting_loops, trains_elsewhere
from iopath_bench.pipeline.judge.job.lost_time import gpu_idle_fraction, unexplained_idle_fraction
from iopath_bench.pipeline.judge.job.pauses import pauses_of
from iopath_bench.pipeline.judge.job.reasons import Reason
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.settings import WatchSettings

_WITH_A_CEILING = "measure the lost time with `iopath saturate --workload`."
_FROM_INSIDE = "start it as `iopath watch -- COMMAND`, to time its waits."
_NOT_TIMED = (
    "iopath times a DataLoader, an ImageLoader or tf.data that the main thread reads. For any "
    "other input, use `iopath saturate --workload`."
)


def verdict_finding(feed: JobFeed, reason: Reason | None, settings: WatchSettings) -> Finding:
    rate = feed.delivered_samples_per_s if feed.starved_is_estimate else None
    pace, others = rate and f"at {units.number(rate)} samples/s", _other_losses(feed, settings)
    ending = f", {pace}." if pace and not others else "."
    status, message, fix = _on_the_input(feed, reason, ending, settings)
    if others:
        runs = f"runs {pace}, and " if pace else ""
        message = f"it {runs}{units.series(others)}. {message[0].upper()}{message[1:]}"
    return Finding(id="feed.starvation", status=status, subject=feed.name, message=message, fix=fix)


def _other_losses(feed: JobFeed, settings: WatchSettings) -> list[str]:
    pauses = pauses_of(feed, settings)
    shares = {
        "saving checkpoints": pauses.saving,
        "evaluating": pauses.evaluating,
        "between epochs": pauses.between_epochs,
    }
    large = [one for one in shares if shares[one] >= settings.warn_starved_fraction]
    parts = [
        f"{units.percent(shares[name])} {name}"
        if index
        else f"spends {units.percent(shares[name])} of its time {name}"
        for index, name in enumerate(sorted(large, key=lambda name: -shares[name]))
    ]
    idle = unexplained_idle_fraction(feed) if feed.starved_is_estimate else None
    if idle is not None and idle >= settings.warn_gpu_idle_fraction:
        parts.append(f"leaves its GPU idle for {units.percent(idle)} of each step, even when fed")
    return parts


def _on_the_input(
    feed: JobFeed, reason: Reason | None, ending: str, settings: WatchSettings
) -> tuple[Status, str, str | None]:
    next_step = _WITH_A_CEILING if feed.trainings or feed.is_launched else _FROM_INSIDE
    if (lost := feed.starved_fraction) is None:
        if reason:
            message = "its loader never rests, and holds it back by an amount that was not seen."
            return "warn", message, next_step
        return "unknown", *_why_unjudged(feed, settings.warn_starved_fraction)
    status, share = starvation_status(lost, settings), units.percent(lost)
    ceiling, delivered = feed.ceiling_samples_per_s, feed.delivered_samples_per_s
    if ceiling and delivered:
        taker = "the emulated accelerator" if feed.consumer == "emulated" else "its step"
        message = (
            f"{feed.name} gets {units.number(min(delivered, ceiling))} of the "
            f"{units.number(ceiling)} samples/s that {taker} can take ({share} lost)."
        )
        return status, message, None
    only_evaluates = feed.trainings and all(one.loader.is_evaluation for one in feed.trainings)
    subject = "its training" if _other_losses(feed, settings) else "it"
    subject = "its loop, which runs without gradients," if only_evaluates else subject
    if not feed.starved_is_lower_bound:
        return status, f"{subject} loses an estimated {share} to its input{ending}", None
    message = f"{subject} loses at least {share} to its input{ending}"
    if status != "pass":
        return status, message, None
    if feed.consumer == "gpu":
        hidden = "A rank that waits for another keeps its GPU busy, which can hide more."
    else:
        hidden = "The step and the loader share the cores, which can slow the step unseen."
    return "unknown", f"{message} {hidden}", next_step


def _why_unjudged(feed: JobFeed, small: float) -> tuple[str, str]:
    for training in feed.trainings:
        if training.batches and trains_elsewhere(feed, training, small):
            return "the loop that was timed may not be the one that trains.", _NOT_TIMED
        if loops := conflicting_loops(training, small):
            fed, starved = loops
            message = (
                f"the loop at {starved.where} waits for input for "
                f"{units.percent(starved.wait_fraction)} of its time, and the one at {fed.where} "
                f"for {units.percent(fed.wait_fraction)}. Nothing shows which of them trains."
            )
            return message, _WITH_A_CEILING
    is_hidden = bool({"other-thread", "in-graph"} & set(feed.blind_spots))
    if feed.trainings and not is_hidden:
        return "too little steady training was seen to judge its input.", "watch it for longer."
    idles = [idle for rank in feed.ranks if (idle := gpu_idle_fraction(feed, rank)) is not None]
    gpu = f"its GPU is idle for {units.percent(max(idles))} of the time, but " if idles else ""
    unseen = (
        "no training loop was timed, and from outside nothing shows whether it waits for input."
    )
    return gpu + unseen, _NOT_TIMED if feed.is_launched else _FROM_INSIDE
