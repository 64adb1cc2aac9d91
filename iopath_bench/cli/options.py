"""The options that several commands take, and the way that each command is run with them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from iopath_bench.core import units

if TYPE_CHECKING:
    from iopath_bench import Listener, Record

Json = Annotated[
    bool, typer.Option("--json", help="Print the record, and nothing else, on standard output.")
]
Out = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Save to FILE; its extension picks the format. Repeatable."),
]
Trace = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save a timeline that ui.perfetto.dev opens.")
]
Brief = Annotated[bool, typer.Option("--brief", help="Print only the verdict, on one line.")]
Emulate = Annotated[
    str | None,
    typer.Option(
        metavar="ACCELERATOR|RATE",
        help="Put a paced consumer in the GPU's place, such as h100, or 2000 samples/s.",
    ),
]
Scratch = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="A folder on the storage to check.  [default: your cache folder]"
    ),
]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="RECORD", help="Expect the devices and rates of this known good node."),
]
Write = Annotated[bool, typer.Option("--write", help="Also time and check writes.")]
Skip = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CHECK,…",
        help="Leave out devices, links, copy, gpu-health, storage, feed or host.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(metavar="auto|cpu", help="cpu runs on the CPU even if there is a GPU."),
]
Price = Annotated[
    float | None, typer.Option(metavar="AMOUNT", help="What one GPU costs for an hour.")
]
Resume = Annotated[
    str | None,
    typer.Option(metavar="RECORD", help="Keep the cases that this interrupted run had finished."),
]
Profile = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME|FILE",
        help="Settings and thresholds. Repeat it to apply several in order. A flag beats them.",
    ),
]


def list_of(metavar: str, meaning: str, *flags: str) -> Any:
    """An option that is repeated, or given values with commas."""
    return typer.Option(*flags, metavar=f"{metavar},…", help=meaning)


def words(texts: list[str] | None) -> list[str] | None:
    return texts and [word.strip() for text in texts for word in text.split(",") if word.strip()]


def numbers(texts: list[str] | None, flag: str, kind: Callable[[str], Any] = int) -> Any:
    try:
        return list(map(kind, words(texts) or ())) or None
    except ValueError:
        raise typer.BadParameter("it takes numbers, such as 1,8,32.", param_hint=flag) from None


def seconds(text: str) -> float:
    if not (duration_s := units.parse_duration(text)):
        raise typer.BadParameter(f'"{text}" is no duration, such as 90, 30s, 5m or 2h.')
    return duration_s


def run(
    command: Callable[["Listener"], "Record"],
    *,
    as_json: bool,
    out: Out,
    trace: Trace = None,
    brief: bool = False,
    keep: bool = False,
    uses: Iterable[str | None] = (),
    records: Sequence[str] = (),
) -> None:
    """No output may replace what the command `uses`, or one of the `records` that it reads."""
    # Imported only now, so that `--help` loads nothing but the parser.
    from iopath_bench.cli.boundary import run_command
    from iopath_bench.cli.inputs import Inputs
    from iopath_bench.cli.outputs import Outputs

    inputs = Inputs(files=uses, records=records)
    outputs = Outputs(
        as_json=as_json, files=out, trace=trace, inputs=inputs, brief=brief, keep=keep
    )
    run_command(lambda: command(outputs), outputs)
