"""Finds which optional libraries this Python has, without importing them."""

from collections.abc import Iterable
from importlib.util import find_spec

from iopath_bench.core.errors import NotInstalledError

_FRAMEWORK_MODULES = {
    "torch": ("torch", "torchvision", "PIL"),
    "tensorflow": ("tensorflow", "keras", "PIL"),
}


def is_installed(modules: Iterable[str]) -> bool:
    return all(find_spec(name) is not None for name in modules)


def require_modules(what: str, modules: Iterable[str], extra: str) -> None:
    if missing := [name for name in modules if not is_installed([name])]:
        raise NotInstalledError(
            f"{what} needs {', '.join(missing)}, which this Python lacks.",
            f'in a clone of iopath, run: pip install ".[{extra}]"',
        )


def require_framework(framework: str) -> None:
    require_modules("this run", _FRAMEWORK_MODULES[framework], framework)
