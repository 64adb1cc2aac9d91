"""Measures iopath's own accuracy and speed. Run it from the checkout, on a quiet machine.

Each module in this folder is one benchmark. Its `main` returns whether the targets were met.
"""

import ast
import functools
import sys
from importlib import import_module
from pathlib import Path

import typer

USAGE = "usage: python -m benchmarks NAME [--help]. It exits 1 if a target is missed.\n"


def summaries() -> dict[str, str]:
    """Read without importing, as some need a framework or a GPU."""
    return {
        path.stem.replace("_", "-"): ast.get_docstring(ast.parse(path.read_bytes())).splitlines()[0]
        for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
    }


def run(name: str, arguments: list[str]) -> None:
    module = import_module(f"benchmarks.{name.replace('-', '_')}")

    @functools.wraps(module.main)
    def command(**options):
        raise typer.Exit(0 if module.main(**options) else 1)

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(help=module.__doc__)(command)
    app(arguments, prog_name=f"python -m benchmarks {name}")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in summaries():
        run(name, arguments)
    print(USAGE, *(f"  {one:18} {summary}" for one, summary in summaries().items()), sep="\n")
    sys.exit(0 if name in ("-h", "--help") else 2)
