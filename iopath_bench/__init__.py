"""iopath: a profiler for the path from disk to GPU.

Each command is also a function here, and returns the `Record` that `--json` prints.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from iopath_bench.core.errors import InputError, IopathError, MeasurementError
from iopath_bench.core.version import __version__

if TYPE_CHECKING:
    from iopath_bench._signatures import (
        audit,
        bench,
        bench_llm,
        bench_ops,
        check_links,
        compare,
        fleet,
        saturate,
        storage,
        suite,
        watch,
    )
    from iopath_bench.core.record import Record
    from iopath_bench.core.record_files import load_record, save_record
    from iopath_bench.system.run import Listener

__all__ = [
    "InputError",
    "IopathError",
    "Listener",
    "MeasurementError",
    "Record",
    "__version__",
    "audit",
    "bench",
    "bench_llm",
    "bench_ops",
    "check_links",
    "compare",
    "fleet",
    "load_record",
    "saturate",
    "save_record",
    "storage",
    "suite",
    "watch",
]

# Loaded on first use, so that `iopath --help` and the workers do not pay for every command.
_HOMES = {
    "Listener": "system.run",
    "Record": "core.record",
    "audit": "audit.command",
    "bench": "bench.command",
    "bench_llm": "bench.command",
    "bench_ops": "bench.command",
    "check_links": "pcie.command",
    "compare": "compare.command",
    "fleet": "compare.fleet",
    "load_record": "core.record_files",
    "saturate": "pipeline.command",
    "save_record": "core.record_files",
    "storage": "storage.command",
    "suite": "audit.suite",
    "watch": "pipeline.command",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the folder `audit` would bind it here, and hide the function `audit`.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
