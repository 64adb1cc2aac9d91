"""What a GPU's driver says of its health."""

from typing import Literal

from iopath_bench.core.structs import Frozen
from iopath_bench.system.record.timeline import Throttle

FabricFault = Literal[
    "degraded-bandwidth",
    "route-recovery",
    "route-unhealthy",
    "access-timeout-recovery",
    "incorrect-configuration",
    "unhealthy",
]


class GpuHealth(Frozen, frozen=True, kw_only=True):
    """One card at rest. Counts are since the driver was loaded, unless they say otherwise."""

    address: str | None
    name: str | None = None
    uuid: str | None = None
    serial: str | None = None
    vbios: str | None = None
    is_lost: bool = False
    has_broken_queries: bool = False
    asks_for_a_reset: bool | None = None
    has_joined_its_fabric: bool | None = None
    fabric_faults: tuple[FabricFault, ...] | None = None
    has_ecc_on: bool | None = None
    corrected_errors: int | None = None
    uncorrected_errors: int | None = None
    lifetime_uncorrected_errors: int | None = None
    awaits_memory_repair: bool | None = None
    """A bad row or page stays in use until the card is reset."""
    failed_memory_repair: bool | None = None
    nvlinks: int | None = None
    active_nvlinks: int | None = None
    throttles: tuple[Throttle, ...] | None = None
    temperature_c: float | None = None
    slowdown_temperature_c: float | None = None
    power_state: int | None = None
    """0 is the fastest, and 15 the slowest."""
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    has_mig_on: bool | None = None
    process_count: int | None = None
    is_free: bool | None = None
    """Nothing uses it, and it is not in an exclusive mode, where a test would lock a job out."""


class Xid(Frozen, frozen=True, kw_only=True):
    """One kind of error that a driver logged for one card. Xid is NVIDIA's word for these."""

    vendor: str = "NVIDIA"
    address: str
    code: int
    count: int
    latest_age_s: float | None
    """`None` in a saved log."""
    is_fatal: bool | None = None
    """Where the line itself says whether the card needs a reset."""


class GpuDriver(Frozen, frozen=True, kw_only=True):
    error: str | None = None
    """Why the vendor's library did not start."""
    cuda_version: str | None = None
    """The newest that it can run."""
    unopened_count: int = 0
    """Cards that it counts, and would not open."""
    lost_count: int = 0
    """Those of them that it has lost."""
    cards: tuple[GpuHealth, ...] = ()
    xids: tuple[Xid, ...] | None = None
    """`None` where this user may not read the kernel's log."""
