"""Every name that the docs let a user's program depend on, a line each.

To print them: python -m tests.support.public_names
"""

import inspect
import re
import sys
from pathlib import Path

import iopath_bench
import iopath_bench.loaders
from iopath_bench.cli.app import app
from iopath_bench.compare.metrics import METRICS
from iopath_bench.core.profiles import shipped_profiles
from iopath_bench.report.formats import extensions
from tests.support.pages import PAGES


def command_lines(command=app, path="iopath"):
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for place, argument in enumerate(arguments, 1):
        yield f"{path} argument {place}{_if(argument.required, 'required')}"
    for option in (one for one in command.params if one not in arguments):
        traits = _if(not option.is_flag, "VALUE") + _if(option.required, "required")
        yield from (f"{path} {flag}{traits}" for flag in (*option.opts, *option.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_lines(inner, f"{path} {name}")


def python_names():
    """Those whose every word stands in the docs' code."""
    code = re.findall(r"```python.*?```|`[^`\n]+`", "".join(map(Path.read_text, PAGES)), re.DOTALL)
    shown = {"__init__", *re.findall(r"\w+", " ".join(code))}
    for module in (iopath_bench, iopath_bench.loaders):
        for name in module.__all__:
            for line in _described(f"{module.__name__}.{name}", getattr(module, name)):
                is_an_errors_constructor = "Error.__init__" in line
                words = re.findall(r"\w+", line.partition(" ")[0])
                if shown.issuperset(words) and not is_an_errors_constructor:
                    yield line


def _described(name, thing):
    yield name
    if inspect.isclass(thing):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:] if _is_ours(base))
        for member, value in vars(thing).items():
            if member == "__init__" or not member.startswith("_"):
                yield from _described(f"{name}.{member}", value)
    elif inspect.isfunction(thing):
        for place, one in enumerate(inspect.signature(thing).parameters.values(), 1):
            where = _if(one.kind == one.POSITIONAL_OR_KEYWORD, f"at {place}")
            if one.name != "self":
                yield f"{name}({one.name}){where}{_if(one.default is one.empty, 'required')}"


def _is_ours(base):
    return base.__module__.startswith("iopath_bench.core.errors")


def _if(condition, word):
    return f" {word}" if condition else ""


def public_names():
    return [
        *command_lines(),
        *python_names(),
        *(f"--out FILE{extension}" for extension in extensions()),
        *(f"--profile {name}" for name in shipped_profiles()),
        *(f"metric {name}" for name in METRICS),
    ]


if __name__ == "__main__":
    sys.stdout.writelines(f"{name}\n" for name in public_names())
