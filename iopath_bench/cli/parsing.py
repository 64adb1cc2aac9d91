"""Parses a command's options as Click does, but drops no value unsaid and echoes no secret."""

import re
from copy import copy
from typing import Any

from typer import BadParameter, echo
from typer.core import TyperCommand, TyperOption

# A script's default for a setting may be overridden. Two files, folders or models may not.
_SETTING = re.compile(r"N|TIME|SIZE|MHZ|AMOUNT|ACCELERATOR\|RATE|[a-z|]+")


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            self._check_repeats(ctx, args)
            return super().parse_args(ctx, args)
        except RecursionError:
            raise BadParameter("it is nested too deeply.", ctx) from None
        except Exception as error:  # Click's usage error, whose class Typer does not export
            if hasattr(error, "message"):
                from iopath_bench.core import redaction  # `--help` does without it

                error.message = redaction.error_text(error.message)
            raise

    def _check_repeats(self, ctx: Any, args: list[str]) -> None:
        """Of an option that takes one value, Click keeps the last without a word."""
        singles = [one for one in self.params if _takes_one_value(one)]
        lenient = copy(self)
        lenient.params = [_repeatable(one) if one in singles else one for one in self.params]
        given, _, _ = lenient.make_parser(ctx).parse_args(list(args))
        for option in singles:
            values = given.get(option.name or "")
            if isinstance(values, list) and len(set(values)) > 1:
                repeated = f"{' or '.join(option.opts)} was given more than once"
                if option.name == "pid" or not _SETTING.fullmatch(option.metavar or ""):
                    ctx.fail(f"{repeated}, and takes one value.")
                echo(f"note: {repeated}, so only its last value is used.", err=True)


def _takes_one_value(parameter: object) -> bool:
    return isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag)


def _repeatable(option: Any) -> Any:
    option = copy(option)
    option.multiple = True
    return option
