"""`iopath bench …`. An option that takes a list is repeated, or given values with commas."""

from typing import Annotated, Any

from typer import BadParameter, Option, Typer

import iopath_bench
from iopath_bench.cli import options
from iopath_bench.core import units

app = Typer(
    help="How fast is this hardware on this work? Every combination of the lists is a case.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


_List = list[str] | None
Models = Annotated[
    _List,
    options.list_of(
        "NAME", "From the catalog, torchvision or timm; or FILE.py:FUNCTION.  [default: resnet50]"
    ),
]
Modes = Annotated[
    _List, options.list_of("MODE", "standard, mixed, checkpointing or, to train, distributed.")
]
Precisions = Annotated[_List, options.list_of("NAME", "fp32, tf32, fp16, bf16 or, to infer, int8.")]
BatchSizes = Annotated[_List, options.list_of("N", "For each rank.")]
InputSizes = Annotated[
    _List,
    Option(
        "--input-size", "--resolution", metavar="N,…", help="An image's edge, or a text's length."
    ),
]
Ranks = Annotated[_List, options.list_of("N", "Processes, each with a GPU. With none, on the CPU.")]
Compile = Annotated[
    bool, Option("--compile", help="Run each case also through torch.compile, or Keras's XLA.")
]
LockClocks = Annotated[
    int | None, Option(metavar="MHZ", min=1, help="Hold the GPU's clock there, and undo it after.")
]
_NUMBERS = ("batch_size", "input_size", "accumulation", "ranks")


def _run(kind: str, given: dict[str, Any]) -> None:
    """`given` holds a command's options, which have the names of `iopath_bench.bench`'s."""
    as_json, out, brief = map(given.pop, ("as_json", "out", "brief"))
    for name, value in given.items():
        if isinstance(value, list):
            flag = f"--{name.replace('_', '-')}"
            given[name] = options.numbers(value, flag) if name in _NUMBERS else options.words(value)
    megahertz = given.pop("lock_clocks", None)
    given["lock_clocks_hz"] = megahertz and megahertz * 1e6
    given["compiled"] = [False, True] if given.get("compiled") else None
    options.run(
        lambda listener: iopath_bench.bench(kind, listener=listener, **given),
        as_json=as_json,
        out=out,
        brief=brief,
        keep=True,
        uses=[given.get("trace"), given.get("classes"), given.get("data")],
    )


def _size(text: str) -> int:
    if not (size_bytes := units.parse_size(text)):
        raise BadParameter(f'"{text}" is no size, such as 4GB.')
    return size_bytes


def _weights(text: str) -> dict[str, float]:
    try:
        pairs = (part.split("=") for part in text.split(","))
        return {name.strip(): float(weight) for name, weight in pairs}
    except ValueError:
        raise BadParameter(f'"{text}" is not like standard=0.5,edge=0.2.') from None


@app.command()
def train(
    model: Models = None,
    framework: Annotated[_List, options.list_of("NAME", "torch, or tensorflow for Keras.")] = None,
    mode: Modes = None,
    precision: Precisions = None,
    batch_size: BatchSizes = None,
    input_size: InputSizes = None,
    accumulation: Annotated[
        _List, options.list_of("N", "Batches in each step of the optimiser.")
    ] = None,
    ranks: Ranks = None,
    compiled: Compile = False,
    input_path: Annotated[
        bool | None, Option(help="Also see whether this node's loader and disk can keep up.")
    ] = None,
    data: Annotated[
        str | None, Option(metavar="DIR", help="The dataset for that.  [default: generated]")
    ] = None,
    trace: Annotated[
        str | None,
        Option(metavar="FILE", help="Save a profiler's trace, and show the top kernels."),
    ] = None,
    device: options.Device = None,
    price: options.Price = None,
    lock_clocks: LockClocks = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Training: its rate, memory and TFLOPS, and whether the input can sustain it."""
    _run("train", dict(locals()))


@app.command()
def infer(
    model: Models = None,
    precision: Precisions = None,
    batch_size: BatchSizes = None,
    input_size: InputSizes = None,
    device: options.Device = None,
    price: options.Price = None,
    lock_clocks: LockClocks = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Inference: its rate, latency and cold start, by batch, resolution and precision."""
    _run("infer", dict(locals()))


@app.command("max-batch")
def max_batch(
    model: Models = None,
    mode: Modes = None,
    precision: Precisions = None,
    input_size: InputSizes = None,
    memory_cap_bytes: Annotated[
        int | None,
        Option(
            "--memory-cap", metavar="SIZE", parser=_size, help="On a CPU alone.  [default: 4GB]"
        ),
    ] = None,
    device: options.Device = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """The largest batch that trains, and its memory."""
    _run("max-batch", dict(locals()))


@app.command()
def accuracy(
    data: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder for each class; or for each tier, with those inside."),
    ] = None,
    model: Models = None,
    precision: Precisions = None,
    tiers: Annotated[
        dict[str, float] | None,
        Option(
            metavar="NAME=WEIGHT,…",
            parser=_weights,
            help="[default: standard=0.5,production=0.3,edge=0.2]",
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="NAME|FILE", help="timm's name for them, or a checkpoint.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="FILE", help="One name a line.  [default: ImageNet-1k's]")
    ] = None,
    calibration: Annotated[
        str | None, Option(metavar="DIR", help="Class folders for int8.  [default: the first tier]")
    ] = None,
    device: options.Device = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Accuracy, recall and F1 with trained weights, and what each precision loses."""
    _run("accuracy", dict(locals()))


@app.command()
def scaling(
    model: Models = None,
    strategy: Annotated[
        _List, options.list_of("NAME", "ddp, fsdp, fsdp-offload, pipeline or zero.")
    ] = None,
    scaling: Annotated[
        _List, options.list_of("KIND", "weak gives each rank the batch; strong shares it out.")
    ] = None,
    ranks: Ranks = None,
    precision: Precisions = None,
    batch_size: Annotated[_List, options.list_of("N", "[default: the model's usual one]")] = None,
    input_size: InputSizes = None,
    recovery: Annotated[
        bool | None, Option(help="Also kill a rank, and time the recovery.")
    ] = None,
    device: options.Device = None,
    price: options.Price = None,
    lock_clocks: LockClocks = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Training on more and more ranks, and recovering from the loss of one."""
    _run("scaling", dict(locals()))


@app.command()
def soak(
    model: Models = None,
    duration: Annotated[
        float | None,
        Option(metavar="TIME", parser=options.seconds, help="Such as 2h or 3d.  [default: 10m]"),
    ] = None,
    mode: Modes = None,
    precision: Precisions = None,
    batch_size: BatchSizes = None,
    input_size: InputSizes = None,
    device: options.Device = None,
    price: options.Price = None,
    lock_clocks: LockClocks = None,
    resume: options.Resume = None,
    profile: options.Profile = None,
    as_json: options.Json = False,
    out: options.Out = None,
    brief: options.Brief = False,
) -> None:
    """Training for a long time: decay, heat, throttling and memory leaks."""
    _run("soak", dict(locals()))
