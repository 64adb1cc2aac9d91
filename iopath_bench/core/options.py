"""From the declarations in each settings.py to a command's parameters, and to its function."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, suggestion
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.settings import Option, Options, Table

AnyOptions = TypeVar("AnyOptions", bound=Options)
Result = TypeVar("Result")

REQUIRED = msgspec.NODEFAULT
_PARSERS: dict[object, Callable[[str], Any]] = {
    "TIME": units.parse_duration,
    "SIZE": units.parse_size,
    int: units.parse_integer,
    float: units.parse_number,
}
_WRITERS: dict[str, Callable[[Any], str]] = {"TIME": units.duration, "SIZE": units.size}


class Parameter(NamedTuple):
    keyword: str
    annotation: Any
    option: Option
    value: Any
    """The default, or what a given profile holds."""
    key: tuple[str, ...] = ()
    """Its place in a profile, if it has one."""

    @property
    def flags(self) -> tuple[str, ...]:
        stem = re.sub(r"_(s|bytes|hz)$", "", self.keyword).replace("_", "-")
        return self.option.flags or (f"--{stem}",)

    @property
    def switches(self) -> tuple[str, ...]:
        """Of a flag without a value. One that is on by default can be switched off."""
        return tuple(f"{one}/--no-{one[2:]}" if self.value is True else one for one in self.flags)

    @property
    def label(self) -> str:
        return self.flags[0] if self.option.given_as == "flag" else self.keyword

    @property
    def is_list(self) -> bool:
        return get_origin(_bare(self.annotation)) is tuple

    @property
    def item_type(self) -> Any:
        bare = _bare(self.annotation)
        return _bare(get_args(bare)[0]) if self.is_list else bare

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.item_type) if get_origin(self.item_type) is Literal else ()

    @property
    def help(self) -> str:
        return self.option.help.replace("{choices}", units.series(self.choices, last="or"))

    @property
    def default(self) -> str:
        """As it is said in help."""
        if self.item_type is bool or self.value in (None, (), {}, REQUIRED):
            return self.option.unset
        if isinstance(self.value, dict):
            return ",".join(f"{name}={one}" for name, one in self.value.items())
        say = _WRITERS.get(self.option.metavar, str)
        return self.option.unset or ",".join(map(say, _listed(self.value)))


def _bare(annotation: Any) -> Any:
    """Without limits. Of a union, the first member."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _declared(struct: type[msgspec.Struct]) -> Iterator[tuple[str, str, Any, Option | None]]:
    """Each field's name in the code and in a profile, its annotation, and any option in that."""
    annotations: dict[str, Any] = {}
    for base in reversed(struct.__mro__):
        annotations |= inspect.get_annotations(base)
    for name, saved in zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True):
        options = (one for one in get_args(annotations[name]) if isinstance(one, Option))
        yield name, saved, annotations[name], next(options, None)


def parameters_in(table: Table, place: tuple[str, ...] = ()) -> Iterator[Parameter]:
    """Of a profile or one of its tables, with the values that it holds."""
    for name, saved, annotation, option in _declared(type(table)):
        if isinstance(value := getattr(table, name), Table):
            yield from parameters_in(value, (*place, saved))
        elif option:
            yield Parameter(option.keyword or name, annotation, option, value, (*place, saved))


@cache
def _default_parameters() -> list[Parameter]:
    return list(parameters_in(Profile()))


def parameters_of(command: type[Options], kind: str | None = None) -> dict[str, Parameter]:
    """By keyword, in the order of its help."""
    found = {
        one.keyword: one
        for table in command.tables
        for one in _default_parameters()
        if table.format(kind=kind) in (".".join(one.key), ".".join(one.key[:-1]))
    }
    names, values = reversed(command.__struct_fields__), reversed(command.__struct_defaults__)
    defaults = dict(zip(names, values, strict=False))
    for name, _, annotation, option in _declared(command):
        if option and name not in found:
            found[name] = Parameter(name, annotation, option, defaults.get(name, REQUIRED))
    return {name: found[name] for name in command.positional if name in found} | found


def keywords_of(command: type[Options]) -> dict[str, Parameter]:
    """One function serves all kinds of a command, and so takes the keywords of each."""
    kinds = (parameters_of(command, kind) for kind in command.kinds or [None])
    return {keyword: one for parameters in kinds for keyword, one in parameters.items()}


def resolve(command: type[AnyOptions], /, **keywords: Any) -> AnyOptions:
    """Checks the keywords, and lays them over their `profile`. `None` means not given."""
    from iopath_bench.core.profiles import load_profile  # `--help` does without it

    given: dict[str, Any] = {}
    own: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    for keyword, parameter in parameters_of(command, keywords.get("kind")).items():
        if keywords.get(keyword) is not None:
            given[keyword] = _checked(parameter, keywords[keyword])
            *path, name = parameter.key or [keyword]
            table = tables if path else own
            for step in path:
                table = table.setdefault(step, {})
            table[name] = given[keyword]
    profile = load_profile(keywords.get("profile"), **tables)
    return command(profile=profile, given=given, listener=keywords.get("listener"), **own)


def named_by(options: Options, what: str) -> list[str]:
    """The files, records or job of `Option.names`. A profile can name a file, as a flag can."""
    own = parameters_of(type(options), options.given.get("kind")).values()
    given = (one._replace(value=options.given.get(one.keyword)) for one in own)
    naming = (one for one in (*given, *parameters_in(options.profile)) if one.option.names == what)
    return [str(name) for one in naming if one.value for name in _listed(one.value)]


def _checked(parameter: Parameter, value: Any) -> Any:
    try:
        if parameter.is_list:
            value = tuple(_item(parameter, one) for one in _listed(value))
        else:
            value = _item(parameter, value)
        # Any other is a file's name, or an object that no profile could hold.
        has_limits = parameter.key or parameter.item_type is int
        return msgspec.convert(value, parameter.annotation) if has_limits else value
    except (ValueError, msgspec.ValidationError) as error:
        problem = str(error).partition(" - at ")[0].replace("`", "")
        problem = problem[:1].lower() + problem[1:]
        raise InputError(f"bad value for {parameter.label}: {problem}.") from error


def _item(parameter: Parameter, value: Any) -> Any:
    """Text is read as the flag's is, so Python too can say "5m" or "140GB"."""
    option, choices = parameter.option, parameter.choices
    if choices and value not in choices:
        hint = suggestion(str(value), choices)
        raise InputError(f'bad value for {parameter.label}: "{value}".', hint)
    if isinstance(value, os.PathLike) and parameter.key:
        return os.fspath(value)
    parse = option.parse or _PARSERS.get(option.metavar) or _PARSERS.get(parameter.item_type)
    return parse(value) if parse and isinstance(value, str) else value


def _listed(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def entry_point(function: Callable[[AnyOptions], Result]) -> Callable[..., Result]:
    """Makes a function of a command's `Options` into one that takes each as a keyword."""
    command = inspect.get_annotations(function)["options"]
    parameters = keywords_of(command)
    signature = _signature(command, parameters)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        return function(resolve(command, **signature.bind(*arguments, **keywords).arguments))

    call.__signature__ = signature  # type: ignore[attr-defined]
    described = (f"{one.keyword}: {one.help}" for one in parameters.values())
    summary = inspect.getdoc(function) or inspect.getdoc(command) or ""
    call.__doc__ = "\n".join([summary, "", *described])
    return call


def _signature(command: type[Options], parameters: Mapping[str, Parameter]) -> inspect.Signature:
    make = inspect.Parameter
    defaults = {k: make.empty if one.value is REQUIRED else None for k, one in parameters.items()}
    return inspect.Signature(
        [
            make(
                keyword,
                make.POSITIONAL_OR_KEYWORD if keyword in command.positional else make.KEYWORD_ONLY,
                default=default,
            )
            for keyword, default in (defaults | {"profile": None, "listener": None}).items()
        ]
    )
