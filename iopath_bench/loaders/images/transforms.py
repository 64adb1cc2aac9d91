"""The user's own code for a sample, which runs as written in the workers."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torchvision.datasets import DatasetFolder
from torchvision.datasets.folder import default_loader, pil_loader

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.images.samples import Samples, has_own_getitem

Transform = Callable[[Any], Any]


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


class OverridableArguments:
    """Which of the loader's arguments were given, to say once that a transform left them idle."""

    _OF_THE_CROP = ("size", "resize", "scale", "ratio", "flip")

    def __init__(self, **is_given: bool) -> None:
        self._unreported = [name for name in is_given if is_given[name]]

    def warning(self, returns_tensors: bool, has_crop: bool) -> str | None:
        if returns_tensors:
            idle, why = self._unreported, "returns tensors, which ImageLoader leaves as they are"
        elif has_crop:
            idle = [name for name in self._unreported if name in self._OF_THE_CROP]
            why = "has a crop, so ImageLoader only normalises"
        else:
            return None
        self._unreported = [name for name in self._unreported if name not in idle]
        return f"the transform {why}: {', '.join(idle)} had no effect." if idle else None


def find_transforms(dataset: DatasetFolder | Samples, given: Transform | None) -> Transforms:
    own = dataset.transform
    if given is not None and own is not None and given is not own:
        raise InputError("the folder has a transform, and another was given. Keep one of them.")
    image = own if given is None else given
    if isinstance(dataset, DatasetFolder) and has_own_getitem(dataset):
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


def seed_generators(key: str) -> None:
    """Those that transforms draw from. `torch.manual_seed` would seed the GPUs' too."""
    random.seed(key)
    torch.default_generator.manual_seed(random.getrandbits(32))
    np.random.seed(random.getrandbits(32))


@contextmanager
def generators_restored() -> Iterator[None]:
    """With no workers, they are the training's own."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
