"""Writes docs/reference.md, profiles/default.toml and the type stub from each topic's settings.py.

Usage, from the checkout: python -m docs.write_reference
"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, fields

from docs.signatures import stub_text
from docs.write_schema import field_docstrings
from iopath_bench.bench.settings import Matrix
from iopath_bench.cli.app import OUTPUTS, PROFILE, metavar_of, parameters_on_the_line
from iopath_bench.cli.commands import COMMANDS, Command
from iopath_bench.core.options import Parameter, parameters_in, parameters_of
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.settings import Option, Table, Window

_PROJECT = Path(__file__).parents[1]
_REFERENCE_HEAD = """\
# Options

Each option has a flag and a Python keyword. Most also have a key in a [profile](profiles.md), and
[`default.toml`](../profiles/default.toml) lists the keys that have no flag.
`python -m docs.write_reference` writes both from the declarations in each topic's `settings.py`.

| Value | On the command line | In Python and in a profile |
|---|---|---|
| `TIME` | `90`, `250ms`, `30s`, `5m`, `2h` or `7d` | Seconds |
| `SIZE` | `140GB` or `1.5TiB` | Bytes |
| `MHZ` | Megahertz | Hertz |
| `X,…` | Values with commas, or the flag repeated | A list. Python also takes one value |

Python also takes one value as the text that its flag takes, such as `checkpoint_size="140GB"`.

## Every command

| Flag | Meaning |
|---|---|"""
_PROFILE_HEAD = """\
# Every key that a profile may set, with its default. A key with no value here is unset.
# Every other profile extends this one, or the one that its `extends` names, and lists only what
# differs. A flag on the command line beats any profile.
# `python -m docs.write_reference` writes this file from each topic's settings.py."""
_MEANINGS = {
    (table, field): meaning
    for table, field, meaning in field_docstrings("*/settings.py", "core/profile_schema.py")
}
_OPTIONS = {one.key: one for one in parameters_in(Profile())}


def files() -> dict[Path, str]:
    return {
        _PROJECT / "docs/reference.md": "\n".join(_reference()) + "\n",
        _PROJECT / "profiles/default.toml": "\n".join([_PROFILE_HEAD, *_table(Profile())]) + "\n",
        _PROJECT / "iopath_bench/_signatures.pyi": stub_text(),
    }


def _reference() -> Iterator[str]:
    yield _REFERENCE_HEAD
    yield from (_row(_usage(one), one.help) for one in (*OUTPUTS, PROFILE))
    yield "\n`report` takes no profile. In Python, the others take `profile` and `listener`."
    for name, command in COMMANDS.items():
        yield f"\n## {name}\n\n{command.help}{_call(command)}\n"
        yield "| Flag | Python | Profile | Default | Meaning |\n|---|---|---|---|---|"
        keywords = parameters_of(command.options, command.kind) if command.options.tables else ()
        for one in parameters_on_the_line(command):
            if one not in (*OUTPUTS, PROFILE):
                keyword = f"`{one.keyword}`" if one.keyword in keywords else ""
                key = f"`{'.'.join(one.key)}`" if one.key else ""
                yield _row(_usage(one), keyword, key, one.default, one.help)


def _call(command: Command) -> str:
    module, _, function = command.function.partition(":")
    by_position = [
        f'"{command.kind}"' if name == "kind" else name for name in command.options.positional
    ]
    call = f"{function}({', '.join([*by_position, '…'])})"
    return f" In Python: `{call}`." if module == "iopath_bench" else ""


def _usage(parameter: Parameter) -> str:
    if parameter.option.given_as == "argument":
        return f"`{metavar_of(parameter)}`"
    flags = "/".join(parameter.switches).split("/")
    return ", ".join(f"`{flag} {metavar_of(parameter)}".strip() + "`" for flag in flags)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(table: Table, place: tuple[str, ...] = ()) -> Iterator[str]:
    """Its own keys, and then its tables."""
    inner: list[str] = []
    # Matrices have the same keys, so only the first lists those that it leaves empty.
    repeats = Matrix.__struct_fields__ if place != ("bench", "train") else ()
    for field in fields(table):
        key, value = (*place, field.encode_name), getattr(table, field.name)
        meaning = _meaning(type(table), field, key)
        is_a_repeat = isinstance(table, Matrix) and field.name in repeats
        if isinstance(value, Table) and not isinstance(value, Window):
            note = "" if isinstance(value, Matrix) and key[-1] != "train" else value.__doc__
            inner += ["", *_comment(note or ""), f"[{'.'.join(key)}]", *_table(value, key)]
        elif entry := _entry_type(field):
            inner += ["", *_comment(meaning), *_named_tables(entry, value, key)]
        elif not is_a_repeat:
            yield from (*_comment(meaning), f"#{field.encode_name} = {_toml(value)}".strip())
        elif value:
            yield f"#{field.encode_name} = {_toml(value)}"
    yield from inner


def _entry_type(field: FieldInfo) -> type[Table] | None:
    """Of a table of tables that the user names."""
    entry = get_args(field.type)[1] if get_origin(field.type) is dict else None
    return entry if isinstance(entry, type) and issubclass(entry, Table) else None


def _named_tables(
    entry: type[Table], defaults: dict[str, Table], place: tuple[str, ...]
) -> Iterator[str]:
    yield from _comment(f"Each entry is named as you like. {entry.__doc__ or ''} Its keys:")
    for field in fields(entry):
        if not (issubclass(entry, Matrix) and field.name in Matrix.__struct_fields__):
            default = "" if field.default in (None, ()) or field.required else _toml(field.default)
            notes = (_meaning(entry, field, ()), default and f"Default: {default}.")
            text = " ".join(filter(None, notes))
            yield from _comment(f"{field.name}: {text}" if text else field.name, "#   ")
    yield f"[{'.'.join(place)}]"
    for name, one in defaults.items():
        changed = {f.name: v for f in fields(one) if (v := getattr(one, f.name)) != f.default}
        yield f"#{name} = {_toml(changed)}"


def _meaning(table: type[Table], field: FieldInfo, key: tuple[str, ...]) -> str:
    notes = []
    option = _OPTIONS[key].option if key in _OPTIONS else None
    if option:
        notes.append(f"{_OPTIONS[key].flags[0]}: {_OPTIONS[key].help}")
    notes += [_MEANINGS.get((base.__name__, field.name), "") for base in table.__mro__]
    choices = Parameter(field.name, field.type, Option(""), None).choices
    if choices and not (option and "{choices}" in option.help):
        notes.append(f"Values: {', '.join(choices)}.")
    if option and option.unset and not field.default:
        notes.append(f"Unset: {option.unset}.")
    return " ".join(filter(None, notes))


def _comment(text: str, indent: str = "# ") -> list[str]:
    words = " ".join(text.split())
    return textwrap.wrap(words, 100, initial_indent=indent, subsequent_indent=indent)


def _toml(value: object) -> str:
    match msgspec.to_builtins(value):
        case None:
            return ""
        case dict(entries) if entries:
            return f"{{ {', '.join(f'{key} = {_toml(one)}' for key, one in entries.items())} }}"
        case int(number) | float(number) if not isinstance(value, bool) and number % 1 == 0:
            return f"{number:_.0f}" if number >= 10_000 else f"{number:.0f}"
        case other:
            return json.dumps(other)


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
