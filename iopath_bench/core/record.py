from typing import TYPE_CHECKING, Any

import msgspec

from iopath_bench.audit.record import Check
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.models import Benchmark
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.compare.record import Comparison, Fleet
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pcie.record import DeviceLink, PciTree
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.storage.record import StorageEstimates, StorageResult, Sweep
from iopath_bench.system.record.gpu import GpuDriver
from iopath_bench.system.record.host import Host
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Step, Timeline
from iopath_bench.system.record.volume import Volume

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 1


class Record(msgspec.Struct, kw_only=True):
    """One run. A command fills it in as it measures, so it is whole at every checkpoint."""

    format: int
    version: str
    command: str
    arguments: list[str] | None = None
    """The command line; `None` for a call from Python."""
    started_at: str
    duration_s: float = 0.0
    complete: bool = False
    """False while the run goes on, and after it was interrupted or stopped by an error."""
    status: Status = "unknown"
    findings: list[Finding] = msgspec.field(default_factory=list)
    settings: dict[str, Any]
    source: str | None = None
    """The saved file or folder that was judged in place of this machine."""
    machine: Machine | None
    """`None` where a saved source was judged."""

    checks: list[Check] = msgspec.field(default_factory=list)
    host: Host | None = None
    gpu_driver: GpuDriver | None = None
    links: list[DeviceLink] = msgspec.field(default_factory=list)
    pci: PciTree | None = None
    storage: list[StorageResult] = msgspec.field(default_factory=list)
    sweep: Sweep | None = None
    estimates: StorageEstimates | None = None
    volume: Volume | None = None
    feed: Feed | JobFeed | None = None
    benchmarks: list[Benchmark | OpCase | LlmCase] = msgspec.field(default_factory=list)
    timeline: Timeline | None = None
    comparison: Comparison | None = None
    fleet: Fleet | None = None

    def frames(self) -> "dict[str, DataFrame]":
        """Each time series: `host`, `gpu`, `node`, `disks`, `progress`, `spans` and `steps`."""
        from iopath_bench.core.frames import frame, frames_of  # it loads pandas

        trials = self.feed.trials if self.feed else ()
        steps = frame(
            [step for trial in trials for step in trial.steps],
            Step,
            trial=[trial.name for trial in trials for _ in trial.steps],
            fix=[trial.fix for trial in trials for _ in trial.steps],
        )
        return frames_of(self.timeline, Timeline) | {"steps": steps}
