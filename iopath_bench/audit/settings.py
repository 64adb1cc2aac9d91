from typing import Annotated, Literal

from msgspec import Meta

from iopath_bench.audit.record import CheckName
from iopath_bench.core.settings import Count, Fraction, Seconds, Table
from iopath_bench.system.record.pci import Link

Floor = Annotated[float, Meta(ge=0, le=1e18)]
Mode = Literal["required", "if-installed", "off"]


class ExpectedDevices(Table, frozen=True, kw_only=True):
    kind: Literal["gpu", "nvme", "nic"]
    count: Annotated[int, Meta(ge=0, le=1024)]
    name: str | None = None
    pci_id: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{4}:[0-9a-fA-F]{4}\Z")] | None = None
    link: str | None = None
    usual_addresses: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.link:
            Link.parse(self.link)


class Floors(Table, frozen=True, kw_only=True):
    cpus: Floor = 0
    memory_bytes: Floor = 0
    gpu_memory_bytes: Floor = 0
    active_nvlinks: Floor = 0
    copy_bytes_per_s: Floor = 0
    read_bytes_per_s: Floor = 0
    read_iops: Floor = 0
    write_bytes_per_s: Floor = 0
    ceiling_samples_per_s: Floor = 0
    delivered_samples_per_s: Floor = 0
    fed_fraction: Annotated[float, Meta(ge=0, le=1)] = 0


class Expectations(Table, frozen=True, kw_only=True):
    devices: dict[str, ExpectedDevices]
    at_least: Floors
    filesystems: tuple[str, ...]
    storage_link: str
    separate_root_ports: bool
    ecc: bool
    versions: dict[str, str]

    def __post_init__(self) -> None:
        if self.storage_link:
            Link.parse(self.storage_link)


class Checks(Table, frozen=True, kw_only=True, rename="kebab"):
    devices: Mode
    links: Mode
    copy: Mode
    gpu_health: Mode
    storage: Mode
    feed: Mode
    host: Mode

    def mode(self, check: CheckName) -> Mode:
        mode: Mode = getattr(self, check.replace("-", "_"))
        return mode


class Timeouts(Table, frozen=True, kw_only=True):
    host: Seconds
    gpus: Seconds
    links: Seconds
    copy: Seconds
    storage: Seconds
    feed: Seconds


class AuditSettings(Table, frozen=True, kw_only=True):
    scratch: str | None = None
    baseline: str | None = None
    baseline_fraction: Fraction
    time_limit_s: Seconds
    timeouts_s: Timeouts
    load_free_gpus: bool
    recent_xid_s: Annotated[float, Meta(ge=0)]
    warn_corrected_errors: Count
    warn_temperature_margin_c: Floor
    warn_shared_memory_bytes: Floor
    checks: Checks
    expect: Expectations
