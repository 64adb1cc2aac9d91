"""How a file's bytes become samples. Each module here defines a `FORMAT`, and gives it its name.

All of them are imported to list a dataset, so one that needs an optional library imports that in
its functions.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, NamedTuple

from iopath_bench.core.plugins import load_plugins
from iopath_bench.data.catalog import ReadPattern
from iopath_bench.data.record import DataKind


class Layout(NamedTuple):
    """What one file holds."""

    sample_count: int | None
    """`None` where that depends on the model, as a sequence's length does."""


class Synthetic(NamedTuple):
    file: Callable[[int], tuple[str, bytes]]
    """A relative path and its content. The same index gives the same file."""
    files_per_task: int = 1


@dataclass(frozen=True, kw_only=True)
class Format:
    """Its functions are given an open file, and raise one of `BAD_FILE` if that is damaged."""

    suffixes: tuple[str, ...]
    """In lower case. They detect it: a dataset's format is the one with the most files."""
    describe: Callable[[BinaryIO], Layout]
    """It reads enough to tell that the file is sound."""
    readers: Mapping[DataKind, Callable[[BinaryIO, int], Iterator[Any]]]
    """For each kind of sample that it can hold. A reader is given the model's input size.

    For images it yields binary files, each an encoded image. For tokens, arrays with a sequence
    in each row. For volumes, 3D arrays.
    """
    shard_pattern: ReadPattern | None = None
    """Where a file holds many samples, how it is read. Otherwise the loader decides that."""
    synthetic: Synthetic | None = None
    """Of the one format that each kind's generated dataset is written in."""


@cache
def all_formats() -> dict[str, Format]:
    return {name: module.FORMAT for name, module in load_plugins(__name__).items()}


def formats_of(kind: DataKind) -> dict[str, Format]:
    return {name: one for name, one in all_formats().items() if kind in one.readers}
