"""Rules that stand alone. Each module here names its `CHECK`, and has a `findings` function.

A rule is applied once its check has run, and is found by being in this folder.
"""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from iopath_bench.audit.record import CheckName
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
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
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [cast(Rule, import_module(f".{name}", __name__)) for name in names]
