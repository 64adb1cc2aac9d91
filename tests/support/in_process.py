"""Runs iopath's command line in the test's own process, which saves half a second a run."""

import signal
import sys

import pytest

from benchmarks.rigs.running import Outcome
from iopath_bench.cli.app import app
from iopath_bench.cli.commands import COMMANDS
from iopath_bench.core.options import resolve


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Called as the `iopath` fixture is. For what takes no signal, pipe or planted fault."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["iopath", *map(str, arguments)])
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        handlers = {number: signal.getsignal(number) for number in stops}
        capfd.readouterr()
        try:
            with pytest.raises(SystemExit) as ending:
                app(prog_name="iopath")
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return Outcome(ending.value.code, *capfd.readouterr())

    return run


def parsed(words):
    """The command's name, and what its flags gave by keyword. Nothing is run."""
    command, path, rest = app, [], list(words)
    while hasattr(command, "commands"):
        path.append(rest.pop(0))
        command = command.commands[path[-1]]
    values = command.make_context(path[-1], rest).params
    return " ".join(path), {name: one for name, one in values.items() if one is not None}


def options_of(words):
    """What the command's function would be given."""
    name, values = parsed(words)
    return resolve(COMMANDS[name].options, **values, kind=COMMANDS[name].kind)
