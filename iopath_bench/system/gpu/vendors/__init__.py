"""One module for each maker of GPUs, which is found by being in this folder.

It has a `VENDOR` (see `interface.py`), and imports its driver's library only when asked for cards.
"""

import pkgutil
from functools import cache
from importlib import import_module

from iopath_bench.system.gpu.interface import Vendor

_DEFAULT = "nvidia"


@cache
def all_vendors() -> list[Vendor]:
    """The first speaks for a machine on which no driver is loaded."""
    names = sorted((one.name for one in pkgutil.iter_modules(__path__)), key=_DEFAULT.__ne__)
    return [import_module(f".{name}", __name__).VENDOR for name in names]
