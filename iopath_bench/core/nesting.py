"""A limit on how deep a file's values nest, so that no code which walks them runs out of stack."""

import msgspec

from iopath_bench.core.errors import InputError

MAX_DEPTH = 64


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [part for whole in level for part in _parts(whole)]
    return bool(level)


def _parts(value: object) -> list[object] | tuple[object, ...]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.astuple(value)
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list | tuple) else ()


def too_deep(name: str) -> InputError:
    return InputError(
        f"{name} is nested more than {MAX_DEPTH} levels deep.", "check that it is the right one."
    )
