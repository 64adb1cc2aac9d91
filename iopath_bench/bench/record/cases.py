"""What every case has. It begins as its settings alone, and gains figures as it runs."""

from typing import Any, ClassVar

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
    yardstick_s: float | None = None
    yardstick_spread_fraction: float | None = None
    """How much the cores' own speed differed between the repeats."""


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
    def has_run(self) -> bool:
        return self.attempts > 0 and not (self.skipped or self.error)
