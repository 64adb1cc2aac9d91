"""Folders in which each module is one more of a kind: a file format, a rule, a GPU vendor."""

import pkgutil
from importlib import import_module
from typing import Any


def plugin_names(package: str) -> list[str]:
    """Sorted. None of them is imported."""
    return sorted(module.name for module in pkgutil.iter_modules(import_module(package).__path__))


def load_plugins(package: str) -> dict[str, Any]:
    """Each module, by its name."""
    return {name: import_module(f"{package}.{name}") for name in plugin_names(package)}
