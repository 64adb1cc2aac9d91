"""File formats. Each module is named after its extension, and has `render(record) -> bytes`."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from iopath_bench.core.errors import InputError
from iopath_bench.core.record import Record


def extensions() -> list[str]:
    return sorted(f".{module.name}" for module in pkgutil.iter_modules(__path__))


def renderer_for(file_name: str) -> Callable[[Record], bytes]:
    extension = next((one for one in extensions() if file_name.lower().endswith(one)), None)
    if extension is None:
        raise InputError(
            f"cannot tell what format to write to {file_name}.",
            f"end the name with one of: {', '.join(extensions())}.",
        )
    render: Callable[[Record], bytes] = import_module(extension, __name__).render
    return render
