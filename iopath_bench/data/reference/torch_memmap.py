"""Crops from images that were decoded once, into memory-mapped files of fixed-size records."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.data.reference.torch_uint8 import augmentation
from iopath_bench.loaders.reading import mapped_records, open_sample

_EDGE = 256
_RECORD_BYTES = _EDGE * _EDGE * 3
_DISTINCT_IMAGES = 32  # a record costs the same whatever it shows


def pack(request: Request, files: Sequence[str], samples_each: int) -> None:
    distinct = itertools.islice(torch_batches.decoded(request, _centre_square), _DISTINCT_IMAGES)
    records = itertools.cycle(image.permute(1, 2, 0).numpy().tobytes() for image, _ in distinct)
    for path in files:
        with open(path, "wb") as file:
            file.writelines(itertools.islice(records, samples_each))


def _centre_square(path: str) -> torch.Tensor:
    with Image.open(path) as image:
        square: torch.Tensor = v2.functional.pil_to_tensor(
            ImageOps.fit(image.convert("RGB"), (_EDGE, _EDGE), Image.Resampling.BILINEAR)
        )
    return square


def _samples(request: Request, files: Sequence[str]) -> Iterator[torch_batches.Sample]:
    augment, rng = augmentation(request.input_size), random.Random(f"{request.seed}{files[0]}")
    for path in itertools.cycle(files):
        with open_sample(path, cold=request.cold) as file:
            for index, pixels in mapped_records(file, _RECORD_BYTES, rng):
                image = torch.frombuffer(pixels, dtype=torch.uint8).view(_EDGE, _EDGE, 3)
                yield augment(image.permute(2, 0, 1)), request.labels[index % len(request.labels)]


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_stream(request, partial(_samples, request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, _samples(request, request.paths))
