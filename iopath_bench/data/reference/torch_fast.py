"""ImageLoader's CPU path. Its batches stay uint8 on the host, so that their copy can be timed."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import torch

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.loaders.images.cpu import decode_crop
from iopath_bench.loaders.images.crops import RandomCrops
from iopath_bench.loaders.reading import open_sample


def _decoder(request: Request) -> torch_batches.Decode:
    crops = RandomCrops(size=request.input_size)
    choose = partial(crops.choose, rng=random.Random(request.seed))

    def decode(path: str) -> torch.Tensor:
        with open_sample(path, cold=request.cold) as file:
            return decode_crop(file.read(), choose, request.input_size)

    return decode


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_dataloader(request, _decoder(request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, torch_batches.decoded(request, _decoder(request)))
