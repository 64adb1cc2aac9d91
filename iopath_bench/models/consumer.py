"""Whatever takes the batches: a real training step, or a stand-in for an accelerator."""

import time
from typing import Protocol

from iopath_bench.data.reference.contract import Batch


class Consumer(Protocol):
    device: str | None
    precision: str | None

    def to_device(self, batch: Batch) -> Batch: ...

    def step(self, batch: Batch) -> None:
        """Start a step, and return once the one before it has finished.

        Running one step ahead keeps the device busy, as a plain loop does, while the times at
        which calls return still follow the device's real pace.
        """

    def finish(self) -> None:
        """Wait until the device is idle."""


class PacedConsumer:
    """Takes batches as an accelerator of a given speed would, and uses no CPU."""

    device: str | None = None
    precision: str | None = None

    def __init__(self, step_s: float) -> None:
        self.step_s = step_s
        self._busy_until = 0.0

    def to_device(self, batch: Batch) -> Batch:
        return batch

    def step(self, batch: Batch) -> None:
        # Deadlines rather than sleeps, so that oversleeping does not add up.
        previous_ends = self._busy_until
        self._busy_until = max(time.monotonic(), previous_ends) + self.step_s
        _sleep_until(previous_ends)

    def finish(self) -> None:
        _sleep_until(self._busy_until)


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
