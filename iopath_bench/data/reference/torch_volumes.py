"""Reads a whole 3D scan for each random patch of it, as MLPerf's 3D U-Net does."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from iopath_bench.data.reference.contract import Request
from iopath_bench.data.reference.torch_batches import Sample, streaming


def _samples(request: Request, paths: Sequence[str]) -> Iterator[Sample]:
    edge, rng = request.input_size, random.Random(f"{request.seed}{paths[0]}")
    for volume in request.stream("volumes", paths):
        corner = [rng.randint(0, size - edge) for size in volume.shape]
        window = volume[tuple(slice(start, start + edge) for start in corner)]
        patch = torch.from_numpy(window.astype(np.float32))
        # The labels' values cost nothing, so they come from the patch, and need no second file.
        yield patch.unsqueeze(0), (patch > 0.5).to(torch.uint8)


LOADER = streaming(_samples)
