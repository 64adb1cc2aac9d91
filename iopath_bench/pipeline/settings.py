from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from iopath_bench.core.settings import (
    Count,
    Device,
    Fraction,
    Option,
    Options,
    Seconds,
    Seed,
    Table,
    Window,
)
from iopath_bench.data.record import Framework


class Timing(Table, frozen=True):
    """A trial runs for min_s, then until its 95% interval is within the precision, or to max_s."""

    precision_fraction: Fraction = 0.025
    ceiling: Window = Window(3.0, 6.0)
    delivered: Window = Window(12.0, 26.0)
    emulated: Window = Window(7.0, 9.0)
    """In place of `delivered`, under --emulate."""
    decode: Window = Window(3.0, 5.0)
    storage: Window = Window(1.6, 2.0)
    copy: Window = Window(0.5, 1.0)
    costs_s: Seconds = 1.5
    """For measuring the CPU time that a sample takes in each loader, all together."""


class Thresholds(Table, frozen=True):
    warn_starved_fraction: Fraction = 0.05
    fail_starved_fraction: Fraction = 0.20


class SaturateSettings(Thresholds, frozen=True):
    model: Annotated[str, Option("The model to train.", "NAME")] = "resnet50"
    workload: Annotated[
        str | None,
        Option(
            "Your own job, in the model's place: it returns a loader, or a loader and a step.",
            "FILE.py:FUNCTION",
        ),
    ] = None
    data: Annotated[
        str | None,
        Option("The dataset's folder, never written to.", "DIR", unset="generated", names="file"),
    ] = None
    scratch: Annotated[
        str | None,
        Option(
            "Where the generated images and fio's file go, and so the disk that is measured.",
            "DIR",
            unset="your cache folder",
        ),
    ] = None
    framework: Annotated[Framework, Option("What trains the model.")] = "torch"
    loader: Annotated[
        str,
        Option(
            "stock, uint8, fast, gpu, webdataset or memmap; "
            "for tensorflow: stock, crop-aware, tfrecord, cache or no-prefetch.",
            "NAME",
        ),
    ] = "stock"
    workers: Annotated[
        Annotated[int, Meta(ge=0, le=1024)] | None,
        Option("The loader's workers.", unset="one for each usable core, up to 32"),
    ] = None
    batch_size: Annotated[Count | None, Option("For each rank.", unset="the model's usual")] = None
    cache: Annotated[
        Literal["auto", "cold", "warm"],
        Option("auto judges warm reads for --data that fits in memory, and cold reads otherwise."),
    ] = "auto"
    emulate: Annotated[
        str | float | None,
        Option(
            "Put a paced consumer in the GPU's place, such as h100, or 2000 samples/s.",
            "ACCELERATOR|RATE",
        ),
    ] = None
    device: Device = "auto"
    gpus: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        Option("Run N ranks at once on this node, real or emulated."),
    ] = None
    verify: Annotated[bool, Option("Try the best fixes; show measured beside predicted.")] = False
    verified_fixes: Count = 3
    """How many of the best fixes --verify tries."""
    verify_repeats: Annotated[int, Meta(ge=0)] = 1
    """Of a trial in which the cores changed speed, or were stolen."""
    seed: Seed = 0
    generated_images: Count = 4096
    generated_tokens: Count = 32
    """Shards of 8 MB."""
    generated_volumes: Count = 32
    """Of 79 MB each."""
    fio: bool = True
    """A short fio test beside the data, where scratch is on its file system."""
    fio_job_s: Seconds = 1.5
    stall_timeout_s: Seconds = 120.0
    """A worker that is silent for this long has hung."""
    timing: Timing = Timing()


class SaturateOptions(Options, frozen=True):
    """Will this node keep the GPU fed, and if not, why?"""

    tables = ("saturate",)
    positional = ("model",)


class WatchSettings(Thresholds, frozen=True):
    duration_s: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Option(
            "Report after 90, 30s, 5m or 2h. The job goes on.",
            "TIME",
            keyword="duration",
            unset="when it ends",
        ),
    ] = None
    serve: Annotated[
        str | int | None,
        Option("Serve live metrics for Prometheus, on 127.0.0.1 if no host.", "[HOST:]PORT"),
    ] = None
    serve_every_s: Annotated[float, Meta(ge=0.5, le=3600)] = 5.0
    """How often a job's served figures are renewed."""
    period_s: Annotated[float, Meta(ge=0.15, le=3600)] = 0.2
    """Between samples, on average."""
    cpu_fraction: Fraction = 0.005
    """Of the job's cores, for sampling. A job of many threads is sampled less often."""
    refresh_s: Annotated[float, Meta(ge=0.15, le=3600)] = 1.0
    """Of the node's live view."""
    probe_storage: bool = True
    """If storage starved the job, time reads of its files once it has ended."""
    warn_gpu_idle_fraction: Fraction = 0.20
    """Beyond what the input explains."""
    warn_memory_growth_bytes: Count = 50_000_000
    """Of one worker."""


class WatchOptions(Options, frozen=True):
    """Is my own job starved, and why? With no job, a live view of the node."""

    tables = ("watch",)
    positional = ("command",)

    command: Annotated[
        Sequence[str | Path] | None,
        Option(
            "Run this unchanged, and exit with its code.",
            "[-- COMMAND…]",
            given_as="argument",
            names="job",
        ),
    ] = None
    pid: Annotated[Count | None, Option("Watch a running job, from outside only.")] = None
    output_to_stderr: Annotated[
        bool, Option("Send the command's standard output to standard error.", given_as=None)
    ] = False
