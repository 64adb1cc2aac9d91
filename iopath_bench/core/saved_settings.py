"""What a run was asked to do, from the settings that its record holds as plain tables."""

from typing import TypeVar

import msgspec

from iopath_bench.core.record import Record

_Keys = TypeVar("_Keys", bound=msgspec.Struct)


def asked_settings(record: Record, table: str, keys: type[_Keys]) -> _Keys:
    """A command of one table holds it bare. Where it cannot be read, `keys` has its defaults."""
    try:
        return msgspec.convert(record.settings.get(table, record.settings), keys)
    except msgspec.ValidationError:
        return keys()
