"""Where a dataset's bytes come from. Each module here defines a `SOURCE`.

A path names its source: `SCHEME://…`, or no scheme for the local file system.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO, Literal, NamedTuple

from iopath_bench.core.errors import InputError
from iopath_bench.core.plugins import load_plugins
from iopath_bench.data.record import scheme_of


class Entry(NamedTuple):
    path: str
    """Its folder's path, a slash and its name."""
    type: Literal["file", "folder", "broken-link", "other"]


def _seek_and_read(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)


@dataclass(frozen=True, kw_only=True)
class Source:
    """Its functions raise OSError, and are called from threads and from forked processes."""

    schemes: tuple[str, ...]
    list: Callable[[str], Iterable[Entry]]
    """One folder, lazily: a listing may be abandoned."""
    size: Callable[[str], int]
    open: Callable[[str], BinaryIO]
    read_range: Callable[[BinaryIO, int, int], bytes] = _seek_and_read
    """From a start, for a length, with no read-ahead if it can be turned off."""
    evict: Callable[[BinaryIO], object] = lambda _file: None
    """Drops an open file from this machine's cache, so that reading it reaches storage."""
    write_back: Callable[[Sequence[str]], Iterable[None]] = lambda _paths: ()
    """Makes new files fit to evict. It yields as it gets through them."""
    resolve: Callable[[str], str] = lambda location: location
    """From what the user typed to the path that is listed and recorded."""
    identify: Callable[[str], Hashable] = lambda folder: folder
    """Equal for two paths to one folder, which is then listed once."""


@cache
def _by_scheme() -> dict[str, Source]:
    sources = [module.SOURCE for module in load_plugins(__name__).values()]
    return {scheme: source for source in sources for scheme in source.schemes}


def source_of(path: str) -> Source:
    scheme, known = scheme_of(path), _by_scheme()
    if scheme not in known:
        choices = " or ".join(f"a {one} URL" if one else "a local path" for one in known)
        raise InputError(f"iopath cannot read {scheme} URLs.", f"give {choices}.")
    return known[scheme]


def open_file(path: str, *, cold: bool = False) -> BinaryIO:
    source = source_of(path)
    file = source.open(path)
    if cold:
        # Through the reader's own descriptor: a second open would double what a slow network
        # file system charges for each sample.
        source.evict(file)
    return file


def size_of(path: str) -> int:
    """0 for what is gone, out of reach, or not a file."""
    try:
        return source_of(path).size(path)
    except OSError:
        return 0
