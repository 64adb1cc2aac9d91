"""Sets the trials of fixes beside their predictions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.feed.options import helps
from iopath_bench.pipeline.record.feed import FeedVerdict, Trial
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.system.record.machine import Machine

_TOLERATED_CHANGE_IN_CPU = 0.1


@dataclass(frozen=True)
class _Attempt:
    """A trial, and how the machine differed from the one that was predicted for."""

    trial: Trial
    stolen_fraction: float
    speed_change: float

    @property
    def disturbance(self) -> float:
        return self.stolen_fraction + abs(self.speed_change)

    @property
    def is_disturbed(self) -> bool:
        return self.disturbance >= _TOLERATED_CHANGE_IN_CPU


def measured_fixes(feed: FeedVerdict, machine: Machine) -> tuple[Fix, ...]:
    delivered, ceiling = feed.delivered_samples_per_s or 0, feed.ceiling_samples_per_s or 0

    def measured(fix: Fix) -> Fix:
        if (attempt := _quietest_attempt(feed, fix, machine)) is None:
            return fix
        rate = attempt.trial.samples_per_s
        return replace(fix, measured_samples_per_s=rate, helps=helps(rate, delivered, ceiling))

    return tuple(map(measured, feed.fixes))


def disturbed_fixes(feed: FeedVerdict, machine: Machine) -> list[Fix]:
    """Those worth another trial. Their rates play no part, or every miss would get another go."""
    return [
        fix
        for fix in feed.fixes
        if (attempt := _quietest_attempt(feed, fix, machine)) and attempt.is_disturbed
    ]


def missed_predictions(feed: FeedVerdict, machine: Machine) -> Iterator[Finding]:
    for fix in feed.fixes:
        attempt, expected = _quietest_attempt(feed, fix, machine), fix.predicted_range
        rate = attempt.trial.samples_per_s if attempt else 0
        # A range ends at the ceiling, which a fed step can pass by noise alone.
        is_open = expected.high >= (feed.ceiling_samples_per_s or math.inf)
        if attempt and (
            rate < 0.99 * expected.low or (rate > 1.01 * expected.high and not is_open)
        ):
            yield Finding(
                id="feed.prediction-missed",
                status="warn",
                subject=fix.id,
                message=f"it gave {units.number(rate)} samples/s, outside the predicted "
                f"{units.number(expected.low)} to {units.number(expected.high)}.",
                fix=_advice(attempt),
                advisory=True,
            )


def _advice(attempt: _Attempt) -> str:
    if not attempt.is_disturbed:
        return "go by the measured figure."
    if attempt.stolen_fraction > abs(attempt.speed_change):
        change = f"the hypervisor took {units.percent(attempt.stolen_fraction)} of the CPU time"
    else:
        way = "faster" if attempt.speed_change > 0 else "slower"
        change = f"the cores ran {units.percent(abs(attempt.speed_change))} {way} than before"
    return f"{change}: try it again on a quiet machine."


def _quietest_attempt(feed: FeedVerdict, fix: Fix, machine: Machine) -> _Attempt | None:
    attempts = [_attempt(feed, fix, trial, machine) for trial in feed.trials if trial.fix == fix.id]
    return min(attempts, key=lambda attempt: attempt.disturbance, default=None)


def _attempt(feed: FeedVerdict, fix: Fix, trial: Trial, machine: Machine) -> _Attempt:
    if fix.limited_next_by not in ("cpu", "workers"):  # it has CPU time to spare
        return _Attempt(trial, 0, 0)
    basis = feed.trial("delivered" if feed.bottleneck in ("cpu", "workers") else "decode")
    then_s, now_s = basis and basis.evidence.cpu_reference_s, trial.evidence.cpu_reference_s
    return _Attempt(
        trial,
        stolen_fraction=(trial.evidence.stolen_cores or 0) / len(machine.allowed_cpus),
        speed_change=then_s / now_s - 1 if then_s and now_s else 0,
    )
