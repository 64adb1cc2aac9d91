"""What every case has. It begins as its settings alone, and gains figures as it runs."""

from collections.abc import Iterable
from statistics import fmean, median, quantiles
from typing import Any, ClassVar, Self

from msgspec import field

from iopath_bench.core.structs import Frozen
from iopath_bench.system.record.timeline import Throttle


class Telemetry(Frozen, frozen=True, kw_only=True):
    """While it was timed. Of several ranks, the GPU is the first one's."""

    utilization_fraction: float | None = None
    memory_used_bytes: int | None = None
    """The most that NVML saw, with the driver's own and other processes'."""
    lowest_temperature_c: float | None = None
    highest_temperature_c: float | None = None
    power_w: float | None = None
    sm_clock_hz: float | None = None
    throttles: tuple[Throttle, ...] | None = None
    other_gpu_processes: int | None = None
    job_cores: float | None = None
    other_cores: float | None = None
    cpu_reference_s: float | None = field(default=None, name="yardstick_s")
    cpu_spread_fraction: float | None = field(default=None, name="yardstick_spread_fraction")
    """How much the CPU speed reference differed between the repeats."""


class Spread(Frozen, frozen=True, kw_only=True):
    mean: float
    p50: float
    p90: float | None
    """`None` from fewer than 10 values, as is `p99` from fewer than 100."""
    p99: float | None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        known = [float(value) for value in values if value is not None]
        if not known:
            return None
        cuts = quantiles(known, n=100, method="inclusive") if len(known) >= 10 else None
        p90, p99 = cuts[89] if cuts else None, cuts[98] if cuts and len(known) >= 100 else None
        return cls(mean=fmean(known), p50=median(known), p90=p90, p99=p99)


class Case(Frozen, frozen=True, kw_only=True, tag_field="kind"):
    SETTINGS: ClassVar[tuple[str, ...]] = ()

    skipped: str | None = None
    """Why this machine cannot run it: it is out of memory, or lacks something."""
    error: str | None = None
    is_out_of_memory: bool = False
    attempts: int = 0
    device_name: str | None = None
    telemetry: Telemetry | None = None

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.SETTINGS}

    @property
    def identity(self) -> tuple[object, ...]:
        """The same before and after it has run."""
        return self.kind, *self.settings.values()

    @property
    def label(self) -> str:
        """Its settings, in a few words."""
        return " ".join(map(str, self.settings.values()))

    @property
    def subject(self) -> str:
        """What its findings and figures are filed under."""
        return f"{self.kind} {self.label}"

    @property
    def has_run(self) -> bool:
        return self.attempts > 0 and not (self.skipped or self.error)

    @property
    def is_finished(self) -> bool:
        """Whether `--resume` keeps it."""
        return self.attempts > 0 and not self.error
