"""The commands, by name."""

import re
from typing import Annotated

import typer

from iopath_bench.cli import (
    audit,
    bench,
    check_links,
    compare,
    fleet,
    llm,
    ops,
    report,
    saturate,
    storage,
    suite,
    watch,
)
from iopath_bench.cli.parsing import StrictCommand
from iopath_bench.core.version import __version__

app = typer.Typer(
    help="Profile the path from disk to GPU: is it healthy, and will it keep the GPU fed?",
    epilog="Exit codes: 0 nothing failed, 1 a check failed, 2 bad usage or input, "
    "3 could not measure, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("saturate")(saturate.saturate)
app.command("watch", context_settings=watch.SETTINGS)(watch.watch)
app.command("check-links")(check_links.check_links)
app.command("storage")(storage.storage)
app.command("audit")(audit.audit)
bench.app.command("ops")(ops.ops)
bench.app.command("llm")(llm.llm)
app.add_typer(bench.app, name="bench", short_help="How fast is this hardware on this work?")
app.command("suite")(suite.suite)
app.command("report")(report.report)
app.command("compare")(compare.compare)
app.command("fleet")(fleet.fleet)

for _command in (*app.registered_commands, *bench.app.registered_commands):
    _command.cls = StrictCommand
    # The lists of commands give each one's first sentence, where Typer would cut it off.
    _command.short_help = re.split(r"(?<=[.?])\s", _command.callback.__doc__ or "")[0]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"iopath {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
