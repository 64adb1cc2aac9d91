"""Which part of an image a sample shows. The CPU and the GPU are given the same crops."""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.imagenet import CROP_AREA, CROP_ASPECT

_ATTEMPTS = 10  # as RandomResizedCrop


class Span(NamedTuple):
    """Along one axis: cut `length` pixels at `start`, resize them, and show from `skip` on."""

    start: int
    length: int
    resized: int
    skip: int = 0


class Crop(NamedTuple):
    rows: Span
    columns: Span
    is_flipped: bool = False

    def numbers(self) -> tuple[int, ...]:
        return (*self.rows, *self.columns, self.is_flipped)

    @classmethod
    def from_numbers(cls, numbers: list[int]) -> "Crop":
        return cls(Span(*numbers[:4]), Span(*numbers[4:8]), bool(numbers[8]))


CROP_COLUMNS = 9


@dataclass(frozen=True, kw_only=True)
class RandomCrops:
    """RandomResizedCrop, then RandomHorizontalFlip."""

    size: int
    scale: tuple[float, float] = CROP_AREA
    ratio: tuple[float, float] = CROP_ASPECT
    flip: float = 0.5

    def __post_init__(self) -> None:
        for name, (low, high) in (("scale", self.scale), ("ratio", self.ratio)):
            if not 0 < low <= high < math.inf:
                raise InputError(f"{name} must be (min, max) with 0 < min <= max, not {low, high}.")
        if not 0 <= self.flip <= 1:
            raise InputError(f"flip must be a probability from 0 to 1, not {self.flip}.")

    def choose(self, height: int, width: int, rng: random.Random) -> Crop:
        top, left, rows, columns = self._window(height, width, rng)
        is_flipped = rng.random() < self.flip
        return Crop(Span(top, rows, self.size), Span(left, columns, self.size), is_flipped)

    def _window(self, height: int, width: int, rng: random.Random) -> tuple[int, int, int, int]:
        narrowest, widest = self.ratio
        for _ in range(_ATTEMPTS):
            area = height * width * rng.uniform(*self.scale)
            aspect = math.exp(rng.uniform(math.log(narrowest), math.log(widest)))
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                return rng.randint(0, height - rows), rng.randint(0, width - columns), rows, columns
        rows = max(1, min(height, round(width / narrowest)))
        columns = max(1, min(width, round(height * widest)))
        return (height - rows) // 2, (width - columns) // 2, rows, columns


@dataclass(frozen=True, kw_only=True)
class CentreCrops:
    """Resize, then CenterCrop, with torchvision's rounding."""

    size: int
    short_side: int

    def __post_init__(self) -> None:
        if self.short_side < self.size:
            raise InputError(f"resize ({self.short_side}) must be at least size ({self.size}).")

    def choose(self, height: int, width: int, rng: random.Random) -> Crop:
        def span(length: int) -> Span:
            resized = self.short_side * length // min(height, width)
            return Span(0, length, resized, round((resized - self.size) / 2))

        return Crop(span(height), span(width))


Crops = RandomCrops | CentreCrops
