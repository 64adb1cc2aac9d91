"""Ranks wait for each other at each step, so a step is late by the longest wait of any rank."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

_STEPS_KEPT = 4096  # far more than the ranks' reports can lie apart


class StepWait(NamedTuple):
    step: int
    wait_ns: int
    period_ns: int
    """From the fetch before."""


@dataclass
class _Moments:
    count: int = 0
    total: int = 0
    squares: int = 0

    def add(self, value: int) -> None:
        self.count += 1
        self.total += value
        self.squares += value**2

    @property
    def variance(self) -> float:
        return (self.count * self.squares - self.total**2) / max(1, self.count) ** 2


class Lockstep:
    def __init__(self) -> None:
        self._longest_ns: dict[int, int] = {}
        self._earlier, self._periods = _Moments(), _Moments()

    def add(self, waits: Iterable[StepWait]) -> None:
        longest = self._longest_ns
        for step, wait_ns, period_ns in waits:
            longest[step] = max(wait_ns, longest.get(step, 0))
            self._periods.add(period_ns)
        if len(longest) > 2 * _STEPS_KEPT:
            for step in sorted(longest)[:-_STEPS_KEPT]:
                self._earlier.add(longest.pop(step))

    def wait_s(self) -> float | None:
        """`None` where the steps are steadier than those waits, which so cannot hold them up."""
        waits = replace(self._earlier)
        for wait_ns in self._longest_ns.values():
            waits.add(wait_ns)
        return waits.total / 1e9 if self._periods.variance >= waits.variance / 2 else None
