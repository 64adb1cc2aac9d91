"""Builds the command line from the options that each topic's settings.py declares."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from typer import Exit, echo
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from iopath_bench.bench.settings import BenchOptions
from iopath_bench.cli.commands import COMMANDS, Command
from iopath_bench.core.options import REQUIRED, Parameter, parameters_of
from iopath_bench.core.settings import Option
from iopath_bench.core.version import __version__


def _own(keyword: str, annotation: object, meaning: str, metavar: str = "") -> Parameter:
    return Parameter(keyword, annotation, Option(meaning, metavar), None)


PROFILE = _own(
    "profile",
    tuple[str],
    "Settings and thresholds. A flag beats them. Several apply in order.",
    "NAME|FILE",
)
TIMELINE = _own("trace", str, "Save a timeline that ui.perfetto.dev opens.", "FILE")
OUTPUTS = (
    _own("json", bool, "Print the record, and nothing else, on standard output."),
    _own("out", tuple[str], "Save to FILE; its extension picks the format.", "FILE"),
    _own("brief", bool, "Print only the verdict, on one line."),
)
# A script's default for a setting may be overridden. Two files, folders or models may not.
_METAVAR_OF_A_SETTING = re.compile(r"N|TIME|SIZE|MHZ|AMOUNT|ACCELERATOR\|RATE|[a-z|]+")


def parameters_on_the_line(command: Command) -> Iterator[Parameter]:
    for one in parameters_of(command.options, command.kind).values():
        is_of_this_kind = not (command.kind and one.option.only) or command.kind in one.option.only
        if one.option.given_as and is_of_this_kind:
            yield one
    if command.has_timeline:
        yield TIMELINE
    if command.options.tables:
        yield PROFILE
    yield from OUTPUTS


def _takes_commas(parameter: Parameter) -> bool:
    """A file's name may hold one."""
    is_a_flag = parameter.option.given_as == "flag"
    return parameter.is_list and is_a_flag and "FILE" not in parameter.option.metavar


def metavar_of(parameter: Parameter) -> str:
    if parameter.item_type is bool:
        return ""
    metavar = parameter.option.metavar or "|".join(parameter.choices) or "N"
    return f"{metavar},…" if _takes_commas(parameter) else metavar


def _help_of(parameter: Parameter) -> str:
    text = parameter.help
    if parameter.is_list and "FILE" in parameter.option.metavar:
        text += " Repeatable."
    return f"{text}  [default: {parameter.default}]" if parameter.default else text


def _click_parameter(parameter: Parameter) -> TyperArgument | TyperOption:
    option = parameter.option
    shown: dict[str, Any] = {"help": _help_of(parameter), "metavar": metavar_of(parameter)}
    if option.given_as == "argument":
        return TyperArgument(
            param_decls=[parameter.keyword],
            nargs=-1 if parameter.is_list or option.names == "job" else 1,
            required=parameter.value is REQUIRED,
            callback=lambda ctx, param, value: None if value == () else value,
            **shown,
        )
    if parameter.item_type is bool:
        return TyperOption(
            param_decls=[parameter.keyword, *parameter.switches],
            is_flag=True,
            callback=lambda ctx, param, value: value and (option.const or value),
            **shown,
        )
    return TyperOption(
        param_decls=[parameter.keyword, *parameter.flags],
        multiple=True,  # of several values, Click would keep the last without a word
        callback=partial(_flag_value, parameter),
        **shown,
    )


def _flag_value(parameter: Parameter, ctx: Any, _option: object, texts: tuple[str, ...]) -> object:
    if not texts:
        return None
    if _takes_commas(parameter):
        return [word.strip() for text in texts for word in text.split(",") if word.strip()]
    if parameter.is_list:
        return texts
    if len(set(texts)) > 1:
        repeated = f"{' or '.join(parameter.flags)} was given more than once"
        if parameter.keyword == "pid" or not _METAVAR_OF_A_SETTING.fullmatch(metavar_of(parameter)):
            ctx.fail(f"{repeated}, and takes one value.")
        echo(f"note: {repeated}, so only its last value is used.", err=True)
    return texts[-1]


class _ClickCommand(TyperCommand):
    def __init__(self, name: str, command: Command) -> None:
        summary = _first_sentence(command.help)
        super().__init__(name, help=command.help, short_help=summary, rich_markup_mode=None)
        self._command = command
        del self.params  # only the command that runs pays for its own

    @cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        return list(map(_click_parameter, parameters_on_the_line(self._command)))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # A job's own flags are not iopath's.
        takes_a_job = any(
            one.option.names == "job" for one in parameters_on_the_line(self._command)
        )
        ctx.allow_interspersed_args = not takes_a_job
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Click's usage error, whose class Typer does not export
            if hasattr(error, "message"):
                from iopath_bench.core import redaction  # `--help` does without it

                error.message = redaction.error_text(error.message)
            raise

    def invoke(self, ctx: Any) -> None:
        from iopath_bench.cli.run import run  # `--help` loads nothing but the parser

        run(self._command, {name: one for name, one in ctx.params.items() if one is not None})


def _first_sentence(text: str) -> str:
    """For a list of commands, where Click would cut a longer one off."""
    return re.split(r"(?<=[.?])\s", text)[0]


def _group(prefix: str, **settings: Any) -> TyperGroup:
    """Of the commands whose names are `prefix` and one more word."""
    commands: list[Any] = [
        _ClickCommand(name.split()[-1], command)
        for name, command in COMMANDS.items()
        if name.rpartition(" ")[0] == prefix
    ]
    return TyperGroup(commands=commands, no_args_is_help=True, rich_markup_mode=None, **settings)


def _show_version(_ctx: object, _option: object, is_asked: bool) -> None:
    if is_asked:
        echo(f"iopath {__version__}")
        raise Exit


app = _group(
    "",
    help="Profile the path from disk to GPU: is it healthy, and will it keep the GPU fed?",
    epilog="Exit codes: 0 nothing failed, 1 a check failed, 2 bad usage or input, "
    "3 could not measure, 130 interrupted.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    params=[
        TyperOption(
            param_decls=["--version"],
            is_flag=True,
            is_eager=True,
            callback=_show_version,
            help="Show the version.",
        )
    ],
)
_BENCH_HELP = BenchOptions.__doc__ or ""
app.commands["bench"] = _group("bench", help=_BENCH_HELP, short_help=_first_sentence(_BENCH_HELP))
