"""Streams fixed-length sequences from shards of uint16 tokens, and masks them as BERT does."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import BinaryIO

import numpy as np
import torch

from iopath_bench.core.errors import InputError
from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.loaders.reading import open_sample

MASK_TOKEN, NOT_PREDICTED = 103, -100
MASKED_FRACTION = 0.15
_SEQUENCES_A_READ = 64


def _samples(request: Request, shards: Sequence[str]) -> Iterator[torch_batches.Sample]:
    length, rng = request.input_size, np.random.default_rng(request.seed)
    empty_shards = 0
    for shard in itertools.cycle(shards):
        empty_shards += 1
        with _opened(shard, cold=request.cold) as file:
            while count := len(block := file.read(2 * length * _SEQUENCES_A_READ)) // (2 * length):
                empty_shards = 0
                tokens = np.frombuffer(block, np.uint16, count * length).reshape(count, length)
                ids = rng.permutation(tokens).astype(np.int64) % request.class_count
                is_masked = rng.random(ids.shape) < MASKED_FRACTION
                inputs = torch.from_numpy(np.where(is_masked, MASK_TOKEN, ids))
                targets = torch.from_numpy(np.where(is_masked, ids, NOT_PREDICTED))
                yield from zip(inputs, targets, strict=True)
        if empty_shards >= len(shards):
            raise InputError(f"{shard} holds fewer than {length} tokens.", "give longer shards.")


def _opened(shard: str, *, cold: bool) -> BinaryIO:
    try:
        return open_sample(shard, cold=cold)
    except OSError as error:
        raise InputError(f"cannot read {shard}: {error.strerror}.") from error


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_stream(request, partial(_samples, request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, _samples(request, request.paths))
