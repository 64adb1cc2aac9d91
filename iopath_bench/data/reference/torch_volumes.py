"""Reads a whole 3D scan for each random patch of it, as MLPerf's 3D U-Net does."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch

from iopath_bench.core.errors import InputError
from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.reading import open_sample


def _samples(request: Request, paths: Sequence[str]) -> Iterator[torch_batches.Sample]:
    edge, rng = request.input_size, random.Random(f"{request.seed}{paths[0]}")
    for path in itertools.cycle(paths):
        volume = _read(path, edge, cold=request.cold)
        corner = [rng.randint(0, size - edge) for size in volume.shape]
        window = volume[tuple(slice(start, start + edge) for start in corner)]
        patch = torch.from_numpy(window.astype(np.float32))
        # The labels' values cost nothing, so they come from the patch, and need no second file.
        yield patch.unsqueeze(0), (patch > 0.5).to(torch.uint8)


def _read(path: str, edge: int, *, cold: bool) -> "np.typing.NDArray[np.generic]":
    # In the message, as a DataLoader passes on nothing else of its worker's error.
    wanted = f"an array of three dimensions, each at least {edge} long"
    try:
        with open_sample(path, cold=cold) as file:
            volume: np.typing.NDArray[np.generic] = np.load(file).squeeze()
    except BAD_FILE as error:
        raise InputError(f"cannot read {path} as {wanted}: {why_unreadable(error)}.") from error
    if volume.ndim != 3 or min(volume.shape) < edge:
        raise InputError(f"{path} has the shape {volume.shape}, and must be {wanted}.")
    return volume


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    _read(request.paths[0], request.input_size, cold=False)  # to fail here, and not in a worker
    return torch_batches.open_stream(request, partial(_samples, request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, _samples(request, request.paths))
