"""What every loader takes and gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from iopath_bench.core.errors import InputError

Batch = tuple[Any, Any]
"""Images and labels, as the framework's tensors."""

# ImageNet's channel statistics, and the usual bounds of its random crop.
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
CROP_AREA = (0.08, 1.0)
CROP_ASPECT = (3 / 4, 4 / 3)


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[str]
    labels: Sequence[int]
    originals: Sequence[str] = ()
    """Where `paths` are shards: the images that they were packed from."""
    cold: bool
    """Drop each file from the page cache just before reading it."""
    batch_size: int
    workers: int
    input_size: int
    class_count: int = 1000
    seed: int
    for_gpu: bool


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


class LoaderModule(Protocol):
    def open_batches(self, request: Request) -> AbstractContextManager[Batches]: ...

    def batch_maker(self, request: Request) -> Callable[[], object]:
        """Makes a batch at each call, with no queue. Not needed where `decodes_as` is set."""


class PackedLoaderModule(LoaderModule, Protocol):
    def pack(self, request: Request, shards: Sequence[str], samples_each: int) -> None:
        """Fills the shards from the request's images, repeating them if need be."""


class GpuLoaderModule(LoaderModule, Protocol):
    def open_decoder(self, request: Request) -> AbstractContextManager[Callable[[], object]]:
        """Receives and decodes one batch at each call, always of the same files."""


def nothing_decodes(reason: object) -> InputError:
    return InputError(
        f"none of the images can be decoded ({reason}).",
        "check that --data holds whole JPEG or PNG files that you may read.",
    )
