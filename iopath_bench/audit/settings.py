from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from iopath_bench.audit.record import CheckName
from iopath_bench.bench.settings import Resume
from iopath_bench.core.settings import Count, Fraction, Option, Options, Seconds, Table
from iopath_bench.system.record.pci import Link

Floor = Annotated[float, Meta(ge=0, le=1e18)]
Mode = Literal["required", "if-installed", "off"]


class ExpectedDevices(Table, frozen=True):
    kind: Literal["gpu", "nvme", "nic"]
    count: Annotated[int, Meta(ge=0, le=1024)]
    """At least this many devices must fit the other keys."""
    name: str | None = None
    """Any part of it, such as "H100"."""
    pci_id: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{4}:[0-9a-fA-F]{4}\Z")] | None = None
    """Such as "15b3:1021"."""
    link: str | None = None
    """Such as "Gen5 x16"."""
    usual_addresses: tuple[str, ...] = ()
    """Such as ["0000:41:00.0"], to name the one that is missing."""

    def __post_init__(self) -> None:
        if self.link:
            Link.parse(self.link)


class Floors(Table, frozen=True):
    """A node below any of these fails. 0 asks for nothing."""

    cpus: Floor = 0
    memory_bytes: Floor = 0
    gpu_memory_bytes: Floor = 0
    """Of each GPU, as are the next two."""
    active_nvlinks: Floor = 0
    copy_bytes_per_s: Floor = 0
    read_bytes_per_s: Floor = 0
    """Sequential."""
    read_iops: Floor = 0
    """Random."""
    write_bytes_per_s: Floor = 0
    """Sequential. A floor runs the write jobs, as --write does."""
    ceiling_samples_per_s: Floor = 0
    delivered_samples_per_s: Floor = 0
    fed_fraction: Annotated[float, Meta(ge=0, le=1)] = 0
    """Delivered, as a share of the ceiling."""


class Expectations(Table, frozen=True):
    devices: dict[str, ExpectedDevices] = field(default_factory=dict)
    """A node with no GPU passes only if one has kind = "gpu" and count = 0, and none has more."""
    at_least: Floors = Floors()
    filesystems: tuple[str, ...] = ()
    """That of scratch must be one of these, such as ["xfs", "ext4"]."""
    storage_link: str = ""
    """Such as "Gen4 x4": every drive under scratch is NVMe, on this or better."""
    separate_root_ports: bool = False
    """No NVMe drive shares one with a GPU."""
    ecc: bool = False
    """A GPU with ECC switched off fails, and does not only warn."""
    versions: dict[str, str] = field(default_factory=dict)
    """By their names in the audit's "Versions" line. { "GPU driver" = "550" } takes any 550.x.
    Another version warns."""

    def __post_init__(self) -> None:
        if self.storage_link:
            Link.parse(self.storage_link)


class Checks(Table, frozen=True, rename="kebab"):
    """if-installed is required, unless a program or library that the check needs is absent."""

    devices: Mode = "required"
    """Those of audit.expect are there."""
    links: Mode = "required"
    """By [links]. Under load, unless `copy` is off."""
    copy: Mode = "required"
    """To each GPU in turn."""
    gpu_health: Mode = "required"
    storage: Mode = "required"
    """By [storage]."""
    feed: Mode = "if-installed"
    """By [saturate]. It applies where there is a GPU, or `emulate`."""
    host: Mode = "required"

    def mode(self, check: CheckName) -> Mode:
        mode: Mode = getattr(self, check.replace("-", "_"))
        return mode


class Timeouts(Table, frozen=True):
    host: Seconds = 15.0
    gpus: Seconds = 20.0
    links: Seconds = 20.0
    copy: Seconds = 60.0
    storage: Seconds = 60.0
    feed: Seconds = 150.0


class AuditSettings(Table, frozen=True):
    scratch: Annotated[
        str | None, Option("A folder on the storage to check.", "DIR", unset="your cache folder")
    ] = None
    baseline: Annotated[
        str | None,
        Option("Expect the devices and rates of this known good node.", "RECORD", names="file"),
    ] = None
    baseline_fraction: Fraction = 0.75
    """Of the baseline's rates, which this node must reach."""
    time_limit_s: Seconds = 175.0
    """For all checks together. One that is cut short is not a pass."""
    timeouts_s: Timeouts = Timeouts()
    load_free_gpus: bool = False
    """With `copy` off: check a slow link under load, if every GPU is free."""
    recent_xid_s: Annotated[float, Meta(ge=0)] = 86_400.0
    """A hardware Xid fails the audit for this long, and then only warns."""
    warn_corrected_errors: Count = 1000
    """Of one GPU's memory, since the driver was loaded."""
    warn_temperature_margin_c: Floor = 5.0
    """Below the temperature at which the GPU slows down."""
    warn_shared_memory_bytes: Floor = 2e9
    checks: Checks = Checks()
    expect: Expectations = Expectations()


class AuditOptions(Options, frozen=True):
    """Is this node fit to deploy? Profiles: default, quick, cpu-node, training-node, 8x-h100."""

    tables: ClassVar[tuple[str, ...]] = ("audit", "storage.write", "saturate.emulate")

    skip: Annotated[tuple[CheckName, ...], Option("Leave out {choices}.", "CHECK")] = ()


class SuiteOptions(AuditOptions, frozen=True):
    """The audit, then the benchmarks of a profile (quick or full), in one record."""

    tables = (*AuditOptions.tables, "bench.price")

    resume: Resume = None
