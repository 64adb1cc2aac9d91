"""Sets the trials of fixes beside their predictions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import astuple, replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.prediction import helps
from iopath_bench.pipeline.record.feed import FeedVerdict
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.system.record.machine import Machine

_MAX_DISTURBANCE = 0.1


class Attempt(NamedTuple):
    """A trial of a fix, and how the machine differed from the one that was predicted for."""

    samples_per_s: float
    stolen_fraction: float = 0
    speed_change: float = 0

    @property
    def disturbance(self) -> float:
        return self.stolen_fraction + abs(self.speed_change)

    @property
    def is_disturbed(self) -> bool:
        return self.disturbance >= _MAX_DISTURBANCE


def quietest_attempt(feed: FeedVerdict, fix: Fix, machine: Machine) -> Attempt | None:
    """Its rate plays no part, or every miss would get another go."""
    trials = [trial for trial in feed.trials if trial.fix == fix.id]
    if fix.limited_next_by not in ("cpu", "workers"):  # it has CPU time to spare
        return Attempt(trials[0].samples_per_s) if trials else None
    basis = feed.trial("delivered" if feed.bottleneck in ("cpu", "workers") else "decode")
    then_s = basis.evidence.cpu_reference_s if basis else None
    attempts = (
        Attempt(
            trial.samples_per_s,
            (trial.evidence.stolen_cores or 0) / len(machine.allowed_cpus),
            then_s / now_s - 1 if then_s and (now_s := trial.evidence.cpu_reference_s) else 0,
        )
        for trial in trials
    )
    return min(attempts, key=lambda attempt: attempt.disturbance, default=None)


def with_measured_rate(feed: FeedVerdict, fix: Fix, machine: Machine) -> Fix:
    if (attempt := quietest_attempt(feed, fix, machine)) is None:
        return fix
    rate, ceiling = attempt.samples_per_s, feed.ceiling_samples_per_s or math.inf
    is_a_gain = helps(rate, feed.delivered_samples_per_s or 0, ceiling)
    return replace(fix, measured_samples_per_s=rate, helps=is_a_gain)


def missed_predictions(feed: FeedVerdict, machine: Machine) -> Iterator[Finding]:
    for fix in feed.fixes:
        attempt, low, high = quietest_attempt(feed, fix, machine), *astuple(fix.predicted_range)
        # A range ends at the ceiling, which a fed step can pass by noise alone.
        highest = math.inf if high >= (feed.ceiling_samples_per_s or math.inf) else 1.01 * high
        if attempt and not 0.99 * low <= attempt.samples_per_s <= highest:
            message = (
                f"it gave {units.number(attempt.samples_per_s)} samples/s, outside the predicted "
                f"{units.number(low)} to {units.number(high)}."
            )
            advice = _advice(attempt)
            yield Finding("feed.prediction-missed", "warn", fix.id, message, advice, advisory=True)


def _advice(attempt: Attempt) -> str:
    if not attempt.is_disturbed:
        return "go by the measured figure."
    if attempt.stolen_fraction > abs(attempt.speed_change):
        change = f"the hypervisor took {units.percent(attempt.stolen_fraction)} of the CPU time"
    else:
        way = "faster" if attempt.speed_change > 0 else "slower"
        change = f"the cores ran {units.percent(abs(attempt.speed_change))} {way} than before"
    return f"{change}: try it again on a quiet machine."
