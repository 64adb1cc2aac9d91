"""What a topic's settings.py is written with.

A field of a `Table` is a profile key. With an `Option` in its annotation, it is also a flag and a
Python keyword. `core.options` reads these declarations.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

if TYPE_CHECKING:
    from iopath_bench.core.profile_schema import Profile
    from iopath_bench.system.run import Listener


class Option(msgspec.Struct, frozen=True):
    help: str
    """`{choices}` stands for the values of its `Literal`."""
    metavar: str = ""
    """By default, N or the choices. TIME and SIZE take units, as in 5m and 4GB."""
    keyword: str = ""
    """By default, the field's name."""
    flags: tuple[str, ...] = ()
    """By default, the keyword with dashes and without its unit."""
    given_as: Literal["flag", "argument", None] = "flag"
    """On the command line. With `None`, only Python takes it."""
    unset: str = ""
    """What happens without it, where the field's default does not say."""
    parse: Callable[[str], Any] | None = None
    """Reads the flag's text, or raises `ValueError`."""
    const: Any = None
    """The flag takes no value, and stands for this one."""
    names: Literal["file", "records", "job", None] = None
    """Its value names files that the command uses, which no output may then replace."""
    only: tuple[str, ...] = ()
    """The kinds of a command that have the flag, if not all do."""


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """What a command was asked to do. A subclass's docstring is the command's help.

    Its fields are the options that no profile holds.
    """

    tables: ClassVar[tuple[str, ...]] = ()
    """The profile's tables, or single keys, whose options the command takes."""
    positional: ClassVar[tuple[str, ...]] = ()
    """The keywords that Python also takes by position."""
    kinds: ClassVar[Mapping[str, str]] = {}
    """Each value of the field `kind` is a subcommand, with this help."""

    profile: "Profile"
    """With the options applied."""
    given: Mapping[str, Any]
    """By keyword, the options that the caller set."""
    listener: "Listener | None" = None


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]
Device = Annotated[Literal["auto", "cpu"], Option("cpu runs on the CPU even if there is a GPU.")]


class Window(Table, frozen=True):
    min_s: Seconds
    max_s: Seconds

    def __post_init__(self) -> None:
        if self.min_s > self.max_s:
            raise ValueError("min_s is more than max_s")
