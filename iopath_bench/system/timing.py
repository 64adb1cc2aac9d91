"""The one timing loop. Every rate that iopath reports comes from here."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from iopath_bench.core.settings import Window
from iopath_bench.core.statistics import critical_t
from iopath_bench.core.structs import Interval
from iopath_bench.system.record.timeline import Step, Timed

_MIN_WARM_UP_S = 0.5
_MIN_ROUNDS_FOR_PRECISION = 3
# Neighbouring rounds are correlated, so the interval comes from a few long blocks of them.
_MAX_BLOCKS = 10
# By threshold. The first decides between fed and starved, and the second only how badly.
_MAX_WINDOWS_WHILE_UNDECIDED = (3, 2)


@dataclass(frozen=True)
class Thresholds:
    """The rates at which a verdict changes, and how well they are known themselves."""

    samples_per_s: tuple[float, ...] = ()
    margin_fraction: float = 0

    @classmethod
    def below(cls, ceiling: Timed, starved_fractions: Sequence[float], ranks: int = 1) -> Self:
        """For one rank, from a ceiling that is the total of `ranks`."""
        rates = tuple(ceiling.samples_per_s / ranks * (1 - one) for one in starved_fractions)
        return cls(rates, ceiling.margin_fraction or 0)

    def windows_needed(self, rate: float, interval: Interval | None) -> int:
        """Over 1 where one of them lies within the noise, and most of that is this trial's."""
        own, theirs = interval.high - rate if interval else 0, self.margin_fraction * rate
        for one, windows in zip(self.samples_per_s, _MAX_WINDOWS_WHILE_UNDECIDED, strict=False):
            if own > theirs and abs(rate - one) <= math.hypot(own, theirs):
                return windows
        return 1


@dataclass(frozen=True, kw_only=True)
class Schedule:
    window: Window
    precision_fraction: float
    round_steps: int = 1
    """Steps that arrive as one burst. Only whole rounds are timed."""
    drain_steps: int = 0
    """Steps that a prefetch queue could serve without waiting. They are not timed."""
    is_warm: bool = False
    """Then one round is enough to start the clock on."""
    is_paced: bool = False
    """By a clock, so the steps' scatter is only in when they were seen to end."""
    thresholds: Thresholds = Thresholds()
    """While the rate could lie on either side of one, the window is stretched."""


@cache
def t_quantiles() -> dict[int, float]:
    """For a 95% interval, by its number of blocks. The first call imports scipy, which is slow."""
    return {count: critical_t(0.05, count - 1) for count in range(2, _MAX_BLOCKS + 1)}


def time_steps(advance: Callable[[], Step], schedule: Schedule) -> Timed:
    """Call `advance` through a warm-up, then until the rate is precise or the window ends."""
    t_quantiles()  # now, and not between two timed steps
    start_s = _warm_up(advance, schedule)
    steps: list[Step] = []
    rounds: list[tuple[int, float]] = []
    next_check_s, limit_s = schedule.window.min_s, schedule.window.max_s
    while True:
        round_start_s = steps[-1].time_s if steps else start_s
        burst = [advance() for _ in range(schedule.round_steps)]
        steps += burst
        rounds.append((sum(step.samples for step in burst), burst[-1].time_s - round_start_s))
        elapsed_s = burst[-1].time_s - start_s
        if elapsed_s < next_check_s and not _is_out_of_time(rounds, elapsed_s, limit_s):
            continue
        windows = schedule.thresholds.windows_needed(_rate(rounds), _interval(rounds))
        limit_s = schedule.window.max_s * windows
        is_enough = windows == 1 and _is_precise(rounds, schedule.precision_fraction)
        if is_enough or _is_out_of_time(rounds, elapsed_s, limit_s):
            break
        next_check_s = elapsed_s * 1.1  # checking after every short round would slow the loop
    rate = _rate(rounds)
    return Timed(
        start_s=start_s,
        samples_per_s=rate,
        interval=Interval(rate, rate) if schedule.is_paced else _interval(rounds),
        steps=steps,
    )


def _is_out_of_time(rounds: Sequence[tuple[int, float]], elapsed_s: float, limit_s: float) -> bool:
    another_round_fits = elapsed_s + rounds[-1][1] / 2 < limit_s
    return not another_round_fits and (len(rounds) > 1 or elapsed_s >= limit_s)


def _warm_up(advance: Callable[[], Step], schedule: Schedule) -> float:
    """Run whole rounds past start-up and the prefetch queue, and return when the last ended."""
    first = last = advance()
    count = 1
    while True:
        elapsed_s = last.time_s - first.time_s
        # The queue starts empty, so a very slow pipeline can skip its drain and gain nothing.
        drained = count >= schedule.drain_steps or elapsed_s >= schedule.window.max_s
        is_warm = schedule.is_warm or elapsed_s >= _MIN_WARM_UP_S
        if count % schedule.round_steps == 0 and drained and is_warm:
            return last.time_s
        last = advance()
        count += 1


def _rate(rounds: Sequence[tuple[int, float]]) -> float:
    # Totals, never medians: stalls are rare and long, and a median leaves them out.
    return sum(samples for samples, _ in rounds) / sum(seconds for _, seconds in rounds)


def _is_precise(rounds: Sequence[tuple[int, float]], precision_fraction: float) -> bool:
    interval = _interval(rounds)
    if interval is None or len(rounds) < _MIN_ROUNDS_FOR_PRECISION:
        return False
    return interval.high - interval.low <= 2 * precision_fraction * _rate(rounds)


def _interval(rounds: Sequence[tuple[int, float]]) -> Interval | None:
    """The t interval for a ratio of totals, by the method of batch means."""
    count = min(len(rounds), _MAX_BLOCKS)
    if count < 2:
        return None
    rate = _rate(rounds)
    edges = [len(rounds) * block // count for block in range(count + 1)]
    blocks = [rounds[edges[block] : edges[block + 1]] for block in range(count)]
    surplus = [sum(samples - rate * seconds for samples, seconds in block) for block in blocks]
    mean_block_s = sum(seconds for _, seconds in rounds) / count
    error = statistics.stdev(surplus) / math.sqrt(count) / mean_block_s
    margin = t_quantiles()[count] * error
    return Interval(max(0.0, rate - margin), rate + margin)
