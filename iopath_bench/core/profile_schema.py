"""What a profile may say: a table for each topic. `Profile()` holds the defaults."""

from msgspec import field

from iopath_bench.audit.settings import AuditSettings
from iopath_bench.bench.settings import DEFAULT_SUITE, BenchSettings, SuiteEntry
from iopath_bench.compare.settings import CompareSettings, FleetSettings
from iopath_bench.core.settings import Table
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.pipeline.settings import SaturateSettings, WatchSettings
from iopath_bench.storage.settings import StorageSettings


class Profile(Table, frozen=True):
    links: LinkSettings = LinkSettings()
    saturate: SaturateSettings = SaturateSettings()
    watch: WatchSettings = WatchSettings()
    storage: StorageSettings = StorageSettings()
    audit: AuditSettings = AuditSettings()
    compare: CompareSettings = CompareSettings()
    fleet: FleetSettings = FleetSettings()
    bench: BenchSettings = BenchSettings()
    suite: dict[str, SuiteEntry] = field(default_factory=DEFAULT_SUITE.copy)
    """What `suite` runs after the audit."""
