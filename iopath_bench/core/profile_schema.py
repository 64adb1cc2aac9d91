"""What a profile may say. The values, and what each means, are in `profiles/default.toml`."""

from iopath_bench.audit.settings import AuditSettings
from iopath_bench.bench.settings import BenchSettings, SuiteEntry
from iopath_bench.compare.settings import CompareSettings, FleetSettings
from iopath_bench.core.settings import Table
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.pipeline.settings import SaturateSettings, WatchSettings
from iopath_bench.storage.settings import StorageSettings


class Profile(Table, frozen=True, kw_only=True):
    audit: AuditSettings
    bench: BenchSettings
    suite: dict[str, SuiteEntry]
    compare: CompareSettings
    fleet: FleetSettings
    links: LinkSettings
    saturate: SaturateSettings
    storage: StorageSettings
    watch: WatchSettings
