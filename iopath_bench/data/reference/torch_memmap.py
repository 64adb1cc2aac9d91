"""Crops from images that were decoded once, into memory-mapped files of fixed-size records."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import Image, ImageOps

from iopath_bench.data.reference.contract import Request
from iopath_bench.data.reference.torch_batches import Sample, decoded, streaming
from iopath_bench.data.reference.torch_images import augmented, decode_file
from iopath_bench.data.sources import open_file
from iopath_bench.data.worker.reads import mapped_records

_EDGE = 256
_DISTINCT_IMAGES = 32  # a record costs the same whatever it shows


def _packer(request: Request, count: int) -> Callable[[str], object]:
    squares = decoded(request, partial(decode_file, request, _centre_square))
    distinct = [image.numpy().tobytes() for image, _ in itertools.islice(squares, _DISTINCT_IMAGES)]
    records = list(itertools.islice(itertools.cycle(distinct), count))
    return lambda path: Path(path).write_bytes(b"".join(records))


def _centre_square(file: BinaryIO) -> torch.Tensor:
    image = Image.open(file).convert("RGB")
    return torch.from_numpy(
        np.array(ImageOps.fit(image, (_EDGE, _EDGE), Image.Resampling.BILINEAR))
    )


def _samples(request: Request, paths: Sequence[str]) -> Iterator[Sample]:
    labels, rng = request.labels, random.Random(f"{request.seed}{paths[0]}")
    for path in itertools.cycle(paths):
        with open_file(path, cold=request.cold) as file:
            for index, pixels in mapped_records(file, _EDGE * _EDGE * 3, rng):
                image = torch.frombuffer(pixels, dtype=torch.uint8).view(_EDGE, _EDGE, 3)
                crop = augmented(image.permute(2, 0, 1), request.input_size)
                yield crop, labels[index % _DISTINCT_IMAGES % len(labels)]


LOADER = replace(streaming(_samples), packer=_packer)
