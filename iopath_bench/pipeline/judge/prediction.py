"""What a changed pipeline would deliver, and how far out that could be."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.judge.model import Pipeline
from iopath_bench.pipeline.record.feed import TrialName
from iopath_bench.pipeline.record.fixes import Fix, Limit

MAX_CORRECTION = 1.5
_MIN_GAIN = 1.1
# By what would limit a fix: the model's own error, and the trials whose noise adds to that.
_ERRORS: dict[Limit, tuple[float, tuple[TrialName, ...]]] = {
    "consumer": (0.05, ("ceiling",)),
    "storage": (0.12, ("storage", "delivered")),
    "cpu": (0.15, ("decode", "delivered")),
    "workers": (0.15, ("decode", "delivered")),
    "gpu-decoder": (0.15, ("decoding-ceiling",)),
}
_ERROR_WITHOUT_STAGES, _ERROR_WITHOUT_A_CEILING, _ERROR_WITHOUT_A_PROBE = 0.15, 0.3, 0.35
_UNKNOWN_NOISE, _MAX_ERROR = 0.25, 0.95


def helps(rate: float, delivered: float, ceiling: float) -> bool:
    return ceiling > delivered and rate >= min(_MIN_GAIN * delivered, (delivered + ceiling) / 2)


@dataclass(frozen=True)
class Calibration:
    known: Measurements
    current: Pipeline
    delivered: float
    ceiling: float
    """Both in samples/s, while it trains."""
    pause_s: float = 0
    """For each sample: the saving and evaluating, which no fix of the input shortens."""
    by_loader: Mapping[str, Pipeline] = field(default_factory=dict)
    """With each of the reference loaders whose cost is known, and all else the same."""

    def fix(self, fix_id: str, title: str, how: str, changed: Pipeline, **details: Any) -> Fix:
        rate, limit, low = self._corrected_rate(changed), changed.limit, math.inf
        error = self._error(limit, is_probed=changed.reads.is_measured)
        if limit == "consumer":  # a supply that only just meets the demand may fall short of it
            of_storage = self._error("storage", is_probed=changed.reads.is_measured)
            low = changed.rate(work_factor=1 - self._error("cpu"), cap_factor=1 - of_storage)
        return self._fix(rate, limit, error, low, id=fix_id, title=title, how=how, **details)

    def fix_at(self, rate: float, limit: Limit, **details: Any) -> Fix:
        """For one whose rate is known without the model."""
        return self._fix(rate, limit, self._error(limit), math.inf, **details)

    def _fix(self, rate: float, limit: Limit, error: float, low: float, **details: Any) -> Fix:
        rate = min(rate, self.ceiling)
        low, high = min(low, rate * (1 - error)), min(rate * (1 + error), self.ceiling)
        low, overall, high = (one / (1 + one * self.pause_s) for one in (low, rate, high))
        return Fix(
            predicted_samples_per_s=overall,
            predicted_range=Interval(low, high),
            helps=helps(rate, self.delivered, self.ceiling),
            limited_next_by=limit,
            **details,
        )

    def _corrected_rate(self, changed: Pipeline) -> float:
        """By how far the model is from this run, where the same thing limits both."""
        current = self.current
        gain = changed.rate() / current.rate()
        if 1 / _MIN_GAIN < gain < _MIN_GAIN:  # the model's own error must not pass for a small gain
            return gain * self.delivered
        if current.limit != changed.limit or current.limit in ("consumer", "gpu-decoder"):
            return changed.rate()
        factor = min(max(self.delivered / current.rate(), 1 / MAX_CORRECTION), MAX_CORRECTION)
        if (cap := current.reads.max_samples_per_s) < current.worked_samples_per_s:
            return changed.rate(cap_factor=factor if changed.reads.max_samples_per_s == cap else 1)
        return changed.rate(work_factor=factor)

    def _error(self, limit: Limit, *, is_probed: bool = True) -> float:
        """The model's own, and the noise of the least steady trial that it was filled in from."""
        feed, (own, names) = self.known.feed, _ERRORS[limit]
        if not self.known.stages:
            own = _ERROR_WITHOUT_A_CEILING if feed.starved_is_estimate else _ERROR_WITHOUT_STAGES
            names = ("delivered",)
        elif limit == "storage" and not is_probed:
            own = _ERROR_WITHOUT_A_PROBE
        margins = [trial.margin_fraction for trial in filter(None, map(feed.trial, names))]
        noise = max((_UNKNOWN_NOISE if one is None else one for one in margins), default=0)
        return min(math.hypot(own, noise), _MAX_ERROR)
