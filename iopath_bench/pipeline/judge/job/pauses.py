"""The time for which a job does not train: it saves, evaluates, or works between its epochs."""

from collections.abc import Iterator
from dataclasses import dataclass

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.job.doubts import is_in_doubt
from iopath_bench.pipeline.record.job import JobFeed, Rank, Training
from iopath_bench.pipeline.settings import Thresholds
from iopath_bench.system.record.machine import Machine

_CHECKPOINTING_FRACTION = 0.1
_MOSTLY = 0.5
_BLOCKED_FRACTION = 0.25
_FULL_FRACTION = 0.85


@dataclass(frozen=True, kw_only=True)
class Pauses:
    """Shares of the time after start-up. Ranks wait for each other, so each is the largest."""

    saving: float = 0
    evaluating: float = 0
    evaluation_wait: float = 0
    between_epochs: float = 0

    def are_large(self, settings: Thresholds) -> bool:
        """Evaluation is work that the user asked for, unless it outweighs the training."""
        lost = self.saving + self.evaluation_wait + self.between_epochs
        all_told = self.saving + self.evaluating + self.between_epochs
        return lost >= settings.fail_starved_fraction or all_told >= _MOSTLY


def pauses_of(feed: JobFeed, settings: Thresholds) -> Pauses:
    small = settings.warn_starved_fraction
    timed = [one for one in feed.trainings if one.batches and not is_in_doubt(feed, one, small)]
    if not (timed and feed.starved_is_estimate):
        return Pauses()
    return Pauses(
        saving=max(one.phases_s.get("checkpoint", 0) / one.running_s for one in timed),
        evaluating=max(one.phases_s.get("evaluation", 0) / one.running_s for one in timed),
        evaluation_wait=max(one.evaluation_wait_s / one.running_s for one in timed),
        # The least, as a rank that waits for another's save does so there.
        between_epochs=min(_between_epochs_s(one) / one.running_s for one in timed),
    )


def _between_epochs_s(training: Training) -> float:
    """Less one step for each: a loop that fetches ahead takes its last after the epoch's end."""
    step_s = (training.phases_s.get("steady", 0) - training.steady_wait_s) / training.batches
    work_s = training.phases_s.get("epoch-boundary", 0) - training.boundary_wait_s
    return max(0, work_s - training.epoch_boundaries * step_s)


def pause_findings(feed: JobFeed, machine: Machine, settings: Thresholds) -> Iterator[Finding]:
    pauses, small = pauses_of(feed, settings), settings.warn_starved_fraction
    is_large = pauses.are_large(settings)

    def pause(name: str, message: str, fix: str) -> Finding:
        return Finding(
            id=f"job.{name}",
            status="warn",
            subject=name.replace("-", " "),
            message=message,
            fix=fix,
            advisory=not is_large,
        )

    if pauses.saving >= (small if is_large else _CHECKPOINTING_FRACTION):
        yield pause("checkpoints", *_saving(max(feed.ranks, key=_saving_s), pauses.saving))
    if pauses.evaluation_wait >= small:
        training = max(feed.trainings, key=lambda one: one.evaluation_wait_s)
        yield pause(
            "evaluation",
            f"it took {units.percent(pauses.evaluating)} of the time, and waited for its input for "
            f"{units.percent(pauses.evaluation_wait / pauses.evaluating)} of that.",
            _feeding_evaluation(feed, training, machine),
        )
    elif is_large and pauses.evaluating >= settings.fail_starved_fraction:
        message = f"it took {units.percent(pauses.evaluating)} of the time."
        yield pause("evaluation", message, "evaluate less often, or on fewer samples.")
    if is_large and pauses.between_epochs >= small:
        yield pause(
            "between-epochs",
            f"work outside the loop took {units.percent(pauses.between_epochs)} of the time.",
            "look at what runs after each epoch, such as metrics, plots or saving with pickle.",
        )


def _saving_s(rank: Rank) -> float:
    return rank.training.phases_s.get("checkpoint", 0) if rank.training else 0


def _saving(rank: Rank, share: float) -> tuple[str, str]:
    training, use = rank.training, rank.saving
    assert training is not None
    took = f"{units.count(training.checkpoints, 'save')} took {units.percent(share)} of the time"
    seldom = f"save {'less often, or ' if training.checkpoints > 1 else ''}in the background"
    on_cpu = (training.checkpoint_cpu_s or 0) / training.phases_s["checkpoint"]
    queued = blocked = 0.0
    if use and use.alive_s:
        queued, blocked = (use.main_run_queue_s or 0) / use.alive_s, use.blocked_s / use.alive_s
    if on_cpu + queued >= _MOSTLY:
        return (
            f"{took}, mostly busy on the CPU.",
            f"{seldom}. Compression and many small tensors both cost CPU time.",
        )
    if blocked >= _BLOCKED_FRACTION:
        return f"{took}, much of it waiting for storage.", f"{seldom}, or to a faster disk."
    return f"{took}.", f"{seldom}."


def _feeding_evaluation(feed: JobFeed, training: Training, machine: Machine) -> str:
    loader = training.evaluation_loader
    if loader is None or loader.workers is None:
        return "evaluate less often, or make its samples cheaper to load."
    is_starting = (training.evaluation_start_wait_s or 0) >= _MOSTLY * training.evaluation_wait_s
    if loader.workers and is_starting and loader.is_persistent is False:
        return (
            "keep its loader's workers from one evaluation to the next (persistent_workers=True)."
        )
    if loader.workers and (feed.evaluation_cores or 0) >= _FULL_FRACTION * machine.usable_cores:
        return (
            "no core is free meanwhile: evaluate less often, or make its samples cheaper to load."
        )
    if loader.workers and is_starting:
        return "most of that is for each evaluation's first batch: evaluate less often."
    more = f"more than its {units.count(loader.workers, 'worker')}" if loader.workers else "workers"
    shards = ", and its dataset a shard for each" if loader.is_iterable else ""
    return f"give its loader {more} ({loader.workers_setting}){shards}."
