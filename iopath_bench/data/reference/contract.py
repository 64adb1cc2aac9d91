"""What every reference loader takes and gives."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, NoReturn

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.data.catalog import Loader
from iopath_bench.data.formats import Format, all_formats
from iopath_bench.data.messages import Files
from iopath_bench.data.record import DataKind
from iopath_bench.data.sources import open_file
from iopath_bench.process.importing import import_heavy

Batch = tuple[Any, Any]
"""Inputs and targets, as the framework's tensors."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A loader reads through its methods, which know the files' source and format."""

    files: Files
    cold: bool
    """Drop each file from the page cache just before reading it."""
    batch_size: int
    workers: int
    input_size: int
    class_count: int = 1000
    seed: int
    for_gpu: bool
    stays_on_host: bool = False
    """Give batches as they are before the host-to-device copy, even if the loader does that."""

    @property
    def paths(self) -> list[str]:
        return self.files.paths

    @cached_property
    def labels(self) -> list[int]:
        return [label % self.class_count for label in self.files.labels]

    @property
    def format(self) -> Format:
        return all_formats()[self.files.format]

    @contextmanager
    def open_image(self, path: str) -> Iterator[BinaryIO]:
        """The encoded image, of a format that has one in each file."""
        with open_file(path, cold=self.cold) as file:
            for image in self.format.readers["images"](file, self.input_size):
                yield image
                return
        raise EOFError("it holds no image")

    def read_image(self, path: str) -> bytes:
        with self.open_image(path) as image:
            return image.read()

    def stream(self, kind: DataKind, paths: Sequence[str]) -> Iterator[Any]:
        """What the format reads from each of the files in turn, for ever."""
        from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable  # it needs PIL

        empty_files = 0
        for path in itertools.cycle(paths):
            empty_files += 1
            try:
                with open_file(path, cold=self.cold) as file:
                    for item in self.format.readers[kind](file, self.input_size):
                        empty_files = 0
                        yield item
            # With no hint, as a DataLoader passes on only the message of its worker's error.
            except BAD_FILE as error:
                raise InputError(f"cannot read {path}: {why_unreadable(error)}.") from error
            if empty_files >= len(paths):
                raise InputError(f"{path} is too short to hold one sample for this model.")


@dataclass(kw_only=True)
class Batches:
    """Epoch after epoch over the request's files, with no pause between them."""

    iterator: Iterator[Batch]
    round_batches: int
    """Batches arrive in bursts of this many, so only whole rounds give a true rate."""
    prefetch_batches: int
    unreadable: Callable[[], list[int]] = list
    """The indices of the files skipped so far."""
    sample_cpu_s: Callable[[], Sequence[float]] = list
    """For each file, the CPU time that it last took, where the loader can tell."""


def _absent(*_arguments: object) -> NoReturn:
    raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class ReferenceLoader:
    """Its entry in `loaders.toml` says which of the optional functions it needs."""

    open_batches: Callable[[Request], AbstractContextManager[Batches]]
    batch_maker: Callable[[Request], Callable[[], object]] = _absent
    """Unless `decodes_as`. Its result makes a batch at each call, with no queue."""
    packer: Callable[[Request, int], Callable[[str], object]] = _absent
    """If `is_packed`. Its result writes a shard of that many images, repeating them if need be."""
    open_decoder: Callable[[Request], AbstractContextManager[Callable[[], object]]] = _absent
    """If `decodes_on_gpu`. It receives and decodes a batch at each call, always the same one."""


def load_loader(name: str, entry: Loader) -> ReferenceLoader:
    module, _, attribute = entry.implementation.partition(":")
    try:
        loader: ReferenceLoader = getattr(import_heavy(f"{__package__}.{module}"), attribute)
    except ImportError as error:
        hint = f"reinstall what it needs: pip install --force-reinstall {' '.join(entry.needs)}"
        raise MeasurementError(
            f"the {name} loader cannot be imported: {error}.", hint if entry.needs else None
        ) from error
    return loader


def nothing_decodes(reason: object) -> InputError:
    return InputError(
        f"none of the images can be decoded ({reason}).",
        "check that the files under --data are whole, and that you may read them.",
    )
