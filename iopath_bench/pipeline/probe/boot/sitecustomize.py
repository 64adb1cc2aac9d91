"""Python runs this at start-up, since `watch` puts its folder first in PYTHONPATH."""

import importlib
import os
import sys
import types

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _start_probe() -> None:
    # Under a name of its own: iopath_bench may be absent from the job's Python, or be another one.
    package = sys.modules["_iopath_probe"] = types.ModuleType("_iopath_probe")
    package.__path__ = [os.path.dirname(_FOLDER)]
    importlib.import_module("_iopath_probe.hooks").install(os.environ["IOPATH_WATCH"])


def _run_the_hidden_one() -> None:
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
try:  # noqa: SIM105 - contextlib would slow the start of every Python in the job
    _start_probe()
except Exception:
    pass
_run_the_hidden_one()
