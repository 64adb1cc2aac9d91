"""One module for each maker of GPUs, which is found by being in this folder.

It has a `VENDOR` (see `interface.py`), and imports its driver's library only when asked for cards.
"""

from functools import cache

from iopath_bench.core.plugins import load_plugins
from iopath_bench.system.gpu.interface import Vendor

_DEFAULT = "nvidia"


@cache
def all_vendors() -> list[Vendor]:
    """The first speaks for a machine on which no driver is loaded."""
    modules = load_plugins(__name__)
    return [module.VENDOR for module in (modules.pop(_DEFAULT), *modules.values())]
