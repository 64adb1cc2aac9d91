"""Every command: its options, the function that it calls, and what becomes of its record."""

from collections.abc import Callable, Set
from typing import NamedTuple

from iopath_bench.audit.settings import AuditOptions, SuiteOptions
from iopath_bench.bench.settings import BenchOptions, LlmOptions, OpsOptions
from iopath_bench.compare.settings import CompareOptions, FleetOptions
from iopath_bench.core.settings import Options
from iopath_bench.pcie.settings import CheckLinksOptions
from iopath_bench.pipeline.settings import SaturateOptions, WatchOptions
from iopath_bench.report.settings import ReportOptions
from iopath_bench.storage.settings import StorageOptions


class Command(NamedTuple):
    options: type[Options]
    function: str
    """Imported only when it runs."""
    keeps_record: Callable[[Set[str]], bool] = lambda _: True
    """By the options given: is the record saved even where no file is named?"""
    has_timeline: bool = False
    kind: str | None = None

    @property
    def help(self) -> str:
        return self.options.kinds[self.kind] if self.kind else self.options.__doc__ or ""


def _never(_given: Set[str]) -> bool:
    return False


COMMANDS = {
    "saturate": Command(SaturateOptions, "iopath_bench:saturate", has_timeline=True),
    "watch": Command(
        WatchOptions,
        "iopath_bench:watch",
        lambda given: "command" in given or "pid" in given,
        has_timeline=True,
    ),
    "check-links": Command(CheckLinksOptions, "iopath_bench:check_links", _never),
    "storage": Command(StorageOptions, "iopath_bench:storage", lambda given: "source" not in given),
    "audit": Command(AuditOptions, "iopath_bench:audit", lambda given: "brief" not in given),
    "suite": Command(SuiteOptions, "iopath_bench:suite"),
    "report": Command(
        ReportOptions, "iopath_bench.report.command:report", _never, has_timeline=True
    ),
    "compare": Command(CompareOptions, "iopath_bench:compare", _never),
    "fleet": Command(FleetOptions, "iopath_bench:fleet", _never),
    **{
        f"bench {kind}": Command(BenchOptions, "iopath_bench:bench", kind=kind)
        for kind in BenchOptions.kinds
    },
    "bench ops": Command(OpsOptions, "iopath_bench:bench_ops"),
    "bench llm": Command(LlmOptions, "iopath_bench:bench_llm"),
}
