"""Resolves profiles: each over those it extends and those before it, and flags over all."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from iopath_bench.core.errors import InputError, unknown_name
from iopath_bench.core.nesting import is_too_deep, too_deep
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.textfile import read_text

DEFAULT = "default"
LIMIT_BYTES = 1_000_000
ProfileSource = str | Path | Sequence[str | Path] | Profile | None

_IN_WHEEL = Path(__file__).with_name("shipped_profiles")
_SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "profiles"


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_profile(name: ProfileSource = None, **tables: Mapping[str, object]) -> Profile:
    """`tables` holds values that beat the profile's. There, `None` means not given."""
    if isinstance(name, Profile):
        values = msgspec.to_builtins(name)
    else:
        names = [name] if isinstance(name, str | Path) else name
        values = _layered([_locate(str(one or DEFAULT), Path()) for one in names or [DEFAULT]])
    given = {
        table: {key: value for key, value in entries.items() if value is not None}
        for table, entries in tables.items()
    }
    if is_too_deep(given):
        raise too_deep("an option's value")
    return _convert(_merged(values, given), "the options")


def _locate(name: str, folder: Path) -> Path:
    if name in shipped_profiles():
        return _SHIPPED / f"{name}.toml"
    if "/" in name or "." in name or os.path.exists(folder / name):
        return folder / name
    raise unknown_name("profile", name, shipped_profiles())


def _layered(paths: list[Path]) -> dict[str, Any]:
    """A file counts once. Applied again, a shared parent would undo what came between."""
    values: dict[str, Any] = msgspec.to_builtins(Profile())
    applied: set[str] = set()
    latest_first = {os.path.realpath(path): path for path in reversed(paths)}
    for path in reversed(latest_first.values()):
        for real_path, own in reversed(list(_lineage(path))):
            if real_path not in applied:
                applied.add(real_path)
                values = _merged(values, own)
        _convert(values, f"profile {path}")  # after each, so that an error blames the right source
    return values


def _lineage(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Its own values, then its parent's, and so on up to the default profile."""
    seen, schema = set(), msgspec.inspect.type_info(Profile)
    while (real_path := os.path.realpath(path)) not in seen:
        seen.add(real_path)
        values = _read(path)
        parent = values.pop("extends", DEFAULT)
        if not (parent and isinstance(parent, str)) or "\0" in parent:
            raise InputError(
                f"in profile {path}, extends must name one profile.",
                "to apply several, repeat --profile.",
            )
        _check_keys(values, schema, path, "")
        yield real_path, values
        if real_path == os.path.realpath(_SHIPPED / f"{DEFAULT}.toml"):
            return
        path = _locate(parent, path.parent)
    raise InputError(f"profile {path} extends itself, directly or through others.")


def _read(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path, limit_bytes=LIMIT_BYTES))
    except ValueError as error:
        raise InputError(f"profile {path} is not valid TOML: {error}.") from error
    except RecursionError:
        raise too_deep(f"profile {path}") from None
    if is_too_deep(values):
        raise too_deep(f"profile {path}")
    return values


def _check_keys(values: object, expected: msgspec.inspect.Type, path: Path, prefix: str) -> None:
    if not isinstance(values, dict):
        return
    for key, value in values.items():
        if isinstance(expected, msgspec.inspect.DictType):
            _check_keys(value, expected.value_type, path, f"{prefix}{key}.")
        elif isinstance(expected, msgspec.inspect.StructType):
            fields = {field.encode_name: field.type for field in expected.fields}
            if key not in fields:
                hint = unknown_name("key", key, fields).hint
                raise InputError(f'profile {path} has an unknown key "{prefix}{key}".', hint)
            _check_keys(value, fields[key], path, f"{prefix}{key}.")


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _convert(values: Mapping[str, Any], origin: str) -> Profile:
    try:
        return msgspec.convert(values, Profile)
    except msgspec.ValidationError as error:
        problem = re.sub(r" - at `\$\.(.*)`", r" for \1", str(error)).replace("`", "")
        raise InputError(f"bad value in {origin}: {problem[0].lower()}{problem[1:]}.") from error
