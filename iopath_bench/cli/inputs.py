"""The files that a command reads or its job names, however they are spelled."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from iopath_bench.core.errors import InputError
from iopath_bench.core.options import named_by
from iopath_bench.core.record_files import load_record, record_files
from iopath_bench.core.settings import Options
from iopath_bench.core.textfile import STANDARD_INPUT

_QUOTED = re.compile(r"""(?=(["'])(.*?)\1)""")
_BETWEEN_NAMES = re.compile(r"""[\s"'`=,:;@|&<>()\[\]{}]+""")
_NEW_FOLDER = re.compile(r"""(?<![\w-])(?:cd|pushd|-C|--chdir)[ =]+["']?([^\s"';&|)]+)""")


@dataclass(frozen=True)
class Inputs:
    files: Sequence[str] = ()
    """Files, and folders of data."""
    records: Sequence[str] = ()
    """Saved records, and folders of them."""
    job: Sequence[str] = ()
    """The command line of the user's job."""

    @classmethod
    def of(cls, options: Options) -> Self:
        files, job = named_by(options, "file"), named_by(options, "job")
        return cls([*files, *([STANDARD_INPUT] if job else [])], named_by(options, "records"), job)

    def include(self, path: Path) -> bool:
        given = {identity(os.path.expanduser(name)) for name in self.files}
        named = given | set(map(identity, _names_in(self.job)))
        return identity(path) in named or _is_empty_in(path, given) or self._is_a_record(path)

    def _is_a_record(self, path: Path) -> bool:
        if os.path.isfile(path) and identity(path) in map(identity, record_files(self.records)):
            with suppress(InputError):  # an earlier result may have been saved among the records
                record = load_record(path)
                return not (record.fleet or record.comparison)
            return True
        return False


def identity(name: str | Path) -> object:
    """Equal for any two names of one file, also of one that does not exist yet."""
    path = "/proc/self/fd/0" if name == STANDARD_INPUT else name
    with suppress(OSError):
        found = os.stat(path)
        return found.st_dev, found.st_ino
    return os.path.realpath(path)


def _is_empty_in(path: Path, folders: set[object]) -> bool:
    """In a dataset, an empty file is a sample's labels or a marker, not a placeholder."""
    if not os.path.isfile(path) or os.path.getsize(path):
        return False
    parents = {*path.resolve().parents, *path.absolute().parents}
    return not folders.isdisjoint(map(identity, parents))


def _names_in(command: Sequence[str]) -> set[str]:
    """Whatever could be a path: a word, an option's value, or part of a script after -c."""
    words = {*command, *map(os.path.expandvars, command)}
    for script in list(words):
        with suppress(ValueError):
            words.update(shlex.split(script))
        words.update(quoted for _, quoted in _QUOTED.findall(script))
    words |= {word.partition("=")[2] for word in words}
    words |= {part for word in words for part in _BETWEEN_NAMES.split(word)}
    words |= {word[2:] for word in words if re.match(r"-\w", word)}  # as in -cconfig.json
    folders = ["", *map(os.path.expanduser, _NEW_FOLDER.findall(" ".join(command)))]
    names = [os.path.expanduser(word) for word in words if word]
    return {os.path.join(folder, name) for folder in folders for name in names}
