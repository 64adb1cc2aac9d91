"""Other tools' files, written into a folder on request."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.overwriting import EXPORTS, require_replaceable
from iopath_bench.core.record_files import write_atomically


def require_folder(folder: str | Path | None, patterns: Iterable[str]) -> None:
    """Before the run, and not after it. `patterns` match the names of the files to come."""
    if folder:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from error
        for path in (path for pattern in patterns for path in Path(folder).glob(pattern)):
            require_replaceable(path, EXPORTS)


def write_files(folder: str | Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        try:
            require_replaceable(Path(folder, name), EXPORTS)
            write_atomically(Path(folder, name), content)
        except InputError as error:  # it has appeared since, and what was measured must be saved
            raise MeasurementError(error.message, error.hint) from error
        except OSError as error:
            raise MeasurementError(
                f"cannot write {Path(folder, name)}: {error.strerror}."
            ) from error
