from iopath_bench.core.structs import Frozen

CACHEABLE_SHARE_OF_MEMORY = 0.8


class Gpu(Frozen, frozen=True, kw_only=True):
    address: str | None
    name: str | None
    memory_bytes: int | None


class Machine(Frozen, frozen=True, kw_only=True):
    hostname: str
    kernel: str
    architecture: str
    python: str
    cpu_model: str | None
    cpu_count: int | None
    allowed_cpus: list[int]
    cpu_quota_cores: float | None
    """The tightest cgroup quota; `None` where none was found."""
    memory_bytes: int
    memory_limit_bytes: int | None
    available_memory_bytes: int
    shared_memory_free_bytes: int | None
    gpus: list[Gpu] | None
    """`None` where NVML could not be asked."""
    gpu_driver: str | None
    hardware_id: str | None = None
    """A hash of the firmware's UUID, which outlasts a new image. Only root may read that."""
    boot_id: str | None = None
    """A hash of the kernel's id for this boot, which a host shares with its containers."""
    booted_at: str | None = None

    @property
    def versions(self) -> dict[str, str]:
        return {"kernel": self.kernel} | (
            {"GPU driver": self.gpu_driver} if self.gpu_driver else {}
        )

    @property
    def usable_cores(self) -> float:
        allowed = len(self.allowed_cpus)
        return min(allowed, self.cpu_quota_cores or allowed)

    @property
    def usable_memory_bytes(self) -> int:
        return min(self.available_memory_bytes, self.memory_limit_bytes or self.memory_bytes)
