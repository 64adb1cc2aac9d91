"""A dataset's paths and labels."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import DatasetFolder, ImageFolder

from iopath_bench.core.errors import InputError

PathLike = str | os.PathLike[str]
Source: TypeAlias = PathLike | DatasetFolder | Iterable[tuple[PathLike, int]]


class Samples:
    """In flat arrays: each worker would slowly copy a list, by touching its reference counts."""

    transform: Callable[[Any], Any] | None = None
    target_transform: Callable[[Any], Any] | None = None

    def __init__(self, pairs: Iterable[tuple[PathLike, int]], classes: Sequence[str] = ()) -> None:
        try:
            checked = [(os.fsencode(path), operator.index(label)) for path, label in pairs]
        except (TypeError, ValueError) as error:
            raise InputError(f"a sample must be a path and a whole number: {error}.") from error
        if not checked:
            raise InputError("there are no samples to load.")
        self.classes = list(classes)
        self.class_to_idx = {name: label for label, name in enumerate(classes)}
        self.targets = np.array([label for _, label in checked], np.int64)
        self._paths = b"".join(path for path, _ in checked)
        self._starts = np.cumsum([0, *(len(path) for path, _ in checked)])

    def __len__(self) -> int:
        return len(self.targets)

    def path(self, index: int) -> str:
        return os.fsdecode(self._paths[self._starts[index] : self._starts[index + 1]])


def find_samples(source: Source) -> Samples:
    """A folder's classes and labels are ImageFolder's, so existing checkpoints still fit."""
    if isinstance(source, str | os.PathLike):
        try:
            source = ImageFolder(os.fspath(source))
        except OSError as error:
            raise InputError(
                f"cannot list the images: {error}", "give a folder with a subfolder for each class."
            ) from error
    if isinstance(source, DatasetFolder):
        return Samples(_pairs_in(source), source.classes)
    if isinstance(source, Subset | ConcatDataset):
        raise InputError(
            f"ImageLoader cannot take a {type(source).__name__}. Give it those entries of the "
            "folder's `samples`, and the folder's transform as `transform`."
        )
    return Samples(source)


def has_own_getitem(folder: DatasetFolder) -> bool:
    return type(folder).__getitem__ is not DatasetFolder.__getitem__


def _pairs_in(folder: DatasetFolder) -> list[tuple[str, int]]:
    """As many as its `__len__` says, which a subclass may change."""
    name, count = type(folder).__name__, len(folder)
    if hasattr(folder, "__getitems__"):
        raise InputError(f"ImageLoader cannot apply {name}.__getitems__. Use __getitem__ alone.")
    if has_own_getitem(folder) and count != len(folder.samples):
        # Only the subclass knows which file an index stands for, and no error may blame another.
        return [(f"{name}[{index}]", 0) for index in range(count)]
    return list(folder.samples[:count])
