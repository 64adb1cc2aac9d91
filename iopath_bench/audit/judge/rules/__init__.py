"""Rules that stand alone. Each module here names its `CHECK`, and has a `findings` function.

A rule is applied once its check has run, and is found by being in this folder.
"""

from collections.abc import Iterator
from functools import cache
from typing import Protocol

from iopath_bench.audit.record import CheckName
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
from iopath_bench.core.plugins import load_plugins
from iopath_bench.core.record import Record


class Rule(Protocol):
    CHECK: CheckName

    def findings(self, record: Record, settings: AuditSettings, /) -> Iterator[Finding]: ...


def apply_rules(check: CheckName, record: Record, settings: AuditSettings) -> Iterator[Finding]:
    for rule in _all_rules():
        if check == rule.CHECK:
            yield from rule.findings(record, settings)


@cache
def _all_rules() -> list[Rule]:
    return list(load_plugins(__name__).values())
