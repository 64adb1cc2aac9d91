"""The public functions' signatures, as a stub: a type checker cannot work them out from options."""

import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from iopath_bench.cli.commands import COMMANDS
from iopath_bench.core.options import REQUIRED, Parameter, keywords_of
from iopath_bench.core.settings import Options

_HEAD = """\
# `python -m docs.write_reference` writes this file from each topic's settings.py.

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from iopath_bench.core.profiles import ProfileSource
from iopath_bench.core.record import Record
from iopath_bench.system.run import Listener
"""
_OF_A_PATH = re.compile(r"\b(DIR|FILE|RECORD)\b")


def stub_text() -> str:
    functions = {one.function.partition(":"): one.options for one in COMMANDS.values()}
    lines = [
        line
        for (module, _, name), options in functions.items()
        if module == "iopath_bench"
        for line in _definition(name, options)
    ]
    return "\n".join([_HEAD, *lines, ""])


def _definition(name: str, command: type[Options]) -> Iterator[str]:
    declared = [_declaration(one) for one in keywords_of(command).values()]
    declared.insert(len(command.positional), "*")
    declared += ["profile: ProfileSource = None", "listener: Listener | None = None"]
    yield f"def {name}("
    yield from (f"    {one}," for one in declared)
    yield ") -> Record: ..."


def _declaration(parameter: Parameter) -> str:
    option = parameter.option
    names = _type_names(get_args(parameter.annotation)[0])
    if option.parse or option.metavar in ("TIME", "SIZE"):
        names.append("str")
    if _OF_A_PATH.search(option.metavar):
        names.append("Path")
    union = " | ".join(dict.fromkeys(names))
    if parameter.is_list:
        union += f" | Iterable[{union}]"
    return f"{parameter.keyword}: {union}{'' if parameter.value is REQUIRED else ' | None = None'}"


def _type_names(annotation: Any) -> list[str]:
    """Of a list, those of an item. A choice is any `str`, since callers keep it in variables."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, tuple):
        return _type_names(inner[0])
    if origin in (Union, UnionType):
        return [name for one in inner if one is not NoneType for name in _type_names(one)]
    if origin is Literal:
        return ["str"]
    if origin:
        container = "Mapping" if origin is dict else origin.__name__
        return [f"{container}[{', '.join(' | '.join(_type_names(one)) for one in inner)}]"]
    return [getattr(annotation, "__forward_arg__", None) or annotation.__name__]
