"""Calls the user's function, and blames its errors on their line."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from typing import Any

from iopath_bench.core.errors import InputError, IopathError, unknown_name
from iopath_bench.process.failures import known_cause

Step = Callable[[Any], Any]

_CONTRACT = "it must return a loader, or a loader and a function that trains on one batch."


def load_function(path: str, function: str) -> Callable[[], Any]:
    """The file is imported as a module, so its `if __name__ == "__main__"` part does not run."""
    folder, name = os.path.dirname(path), os.path.basename(path).partition(".")[0]
    sys.path.insert(0, folder)
    sys.argv = [path]
    name = name if name not in sys.modules else f"workload_{name}"
    spec = spec_from_loader(name, SourceFileLoader(name, path))
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        functions = inspect.getmembers(module, inspect.isfunction)
        own = [key for key, value in functions if value.__module__ == name]
        raise unknown_name("function", function, own)
    found: Callable[[], Any] = getattr(module, function)
    return found


def build(path: str, function: str) -> tuple[Iterable[Any], Step | None]:
    built = load_function(path, function)()
    is_pair = isinstance(built, tuple) and len(built) == 2
    loader, step = built if is_pair and (built[1] is None or callable(built[1])) else (built, None)
    if not isinstance(loader, Iterable) or isinstance(loader, str | dict):
        raise InputError(f"{function}() returned {type(loader).__name__}.", _CONTRACT)
    return loader, step


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, IopathError) or known_cause(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == path]
        where = os.path.basename(path) + (f", line {lines[-1]}," if lines else "")
        text = (str(error).strip().splitlines() or [""])[-1][:200].rstrip(".")
        raise InputError(
            f"{where} failed with {type(error).__name__}: {text}.",
            "set IOPATH_DEBUG=1 to see its own output.",
        ) from error
