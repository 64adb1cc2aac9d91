"""What can be known of a loader without importing its framework."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from iopath_bench.core.catalog import Entry, read_entry
from iopath_bench.core.errors import InputError, unknown_name

ReadPattern = Literal["whole", "chunked", "first-page", "stream", "buffered-stream", "records"]
STREAMS: tuple[ReadPattern, ...] = ("stream", "buffered-stream")


class Loader(Entry, frozen=True, kw_only=True):
    title: str
    implementation: str
    """`MODULE:NAME` of its `ReferenceLoader`, within `reference/`."""
    aliases: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """Modules that it imports, beyond the framework."""
    read_pattern: ReadPattern
    """How it reads one sample. The storage stage is timed with the same requests."""
    sample_bytes: int | None = None
    """On disk, where that is not the dataset's own size."""
    value_bytes: int = 4
    """In a batch, for each of the model's input values."""
    decodes_as: str | None = None
    """The loader whose CPU cost it shares."""
    reads_shards: bool = False
    """It can stream a dataset whose files each hold many samples."""
    is_packed: bool = False
    """It reads files of its own, made from the dataset's."""
    decodes_on_gpu: bool = False
    keeps_files_in_memory: bool = False
    overlaps_the_step: bool = True
    overlaps_the_copy: bool = False
    """It copies batches to the GPU itself, while the step runs."""
    is_a_fix: bool = True
    changes: str | None = None
    """What it does to the pixels or the shuffle."""
    code: str | None = None


@cache
def loaders_for(kind: str, framework: str) -> dict[str, Loader]:
    everything = read_entry(
        Path(__file__).with_name("loaders.toml"), dict[str, dict[str, dict[str, Loader]]]
    )
    return everything[kind].get(framework, {})


def loader_name(kind: str, framework: str, given: str) -> str:
    known = loaders_for(kind, framework)
    for name, loader in known.items():
        if given in (name, *loader.aliases):
            return name
    raise unknown_name(f"{framework} loader", given, known)


def loaders_reading(
    shard_pattern: ReadPattern | None, loaders: Mapping[str, Loader], chosen: str
) -> dict[str, Loader]:
    """Those that can read a dataset, as they would read it."""
    if shard_pattern is None:
        return dict(loaders)
    able = {name: loader for name, loader in loaders.items() if loader.reads_shards}
    if chosen not in able:
        raise InputError(
            f"--loader {chosen} needs one sample in each file, and this dataset is in shards.",
            f"use --loader {' or '.join(able)}." if able else "use --framework torch.",
        )
    return {name: replace(loader, read_pattern=shard_pattern) for name, loader in able.items()}
