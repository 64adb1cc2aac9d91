"""What the user gave: paths and labels, and their own code for a sample."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset
from torchvision.datasets import DatasetFolder, ImageFolder
from torchvision.datasets.folder import default_loader, pil_loader

from iopath_bench.core.errors import InputError

PathLike = str | os.PathLike[str]
Transform = Callable[[Any], Any]


class Samples:
    """In flat arrays: each worker would slowly copy a list, by touching its reference counts."""

    transform: Transform | None = None
    target_transform: Transform | None = None
    skips_damage_check = False
    """Read even the first epoch as the later ones are read."""

    def __init__(self, pairs: Iterable[tuple[PathLike, int]], classes: Sequence[str] = ()) -> None:
        try:
            checked = [(os.fsencode(path), operator.index(label)) for path, label in pairs]
        except (TypeError, ValueError) as error:
            raise InputError(f"a sample must be a path and an integer label: {error}.") from error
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

    def open(self, index: int) -> AbstractContextManager[BinaryIO]:
        """The encoded image. `saturate` overrides this, to read any source and to read cold."""
        return open(self.path(index), "rb")


Source: TypeAlias = PathLike | DatasetFolder | Samples | Iterable[tuple[PathLike, int]]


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
    return source if isinstance(source, Samples) else Samples(source)


def _has_own_getitem(folder: DatasetFolder) -> bool:
    return type(folder).__getitem__ is not DatasetFolder.__getitem__


def _pairs_in(folder: DatasetFolder) -> list[tuple[str, int]]:
    """As many as its `__len__` says, which a subclass may change."""
    name, count = type(folder).__name__, len(folder)
    if hasattr(folder, "__getitems__"):
        raise InputError(f"ImageLoader cannot apply {name}.__getitems__. Use __getitem__ alone.")
    if _has_own_getitem(folder) and count != len(folder.samples):
        # Only the subclass knows which file an index stands for, and no error may blame another.
        return [(f"{name}[{index}]", 0) for index in range(count)]
    return list(folder.samples[:count])


@dataclass(frozen=True, kw_only=True)
class Transforms:
    read: Callable[[str], Any] | None = None
    """A folder's own `loader`."""
    subclass: DatasetFolder | None = None
    """A folder whose own `__getitem__` reads the sample, and applies its own transforms."""
    image: Transform | None = None
    label: Transform | None = None
    has_crop: bool = False

    def __bool__(self) -> bool:
        return self.change_images or self.label is not None

    @property
    def change_images(self) -> bool:
        return any(part is not None for part in (self.read, self.subclass, self.image))


def find_transforms(dataset: DatasetFolder | Samples, given: Transform | None) -> Transforms:
    own = dataset.transform
    if given is not None and own is not None and given is not own:
        raise InputError("the folder has a transform, and another was given. Keep one of them.")
    image = own if given is None else given
    if isinstance(dataset, DatasetFolder) and _has_own_getitem(dataset):
        return Transforms(
            subclass=dataset, image=None if image is own else image, has_crop=_has_crop(image)
        )
    read = getattr(dataset, "loader", default_loader)
    return Transforms(
        read=None if read in (default_loader, pil_loader) else read,
        image=image,
        label=dataset.target_transform,
        has_crop=_has_crop(image),
    )


def _has_crop(transform: object) -> bool:
    steps = list(getattr(transform, "transforms", ()))
    if isinstance(transform, torch.nn.Module):
        steps += transform.children()
    return "Crop" in type(transform).__name__ or any(map(_has_crop, steps))
