"""Imports a module that brings a framework with it."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_heavy(name: str) -> ModuleType:
    """A third of the time would go to searching its objects for garbage, and they are none."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.collect()  # or the garbage of earlier work would be kept for ever too
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
