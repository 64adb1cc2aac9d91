"""Streams fixed-length sequences of tokens, and masks them as BERT does."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from iopath_bench.data.reference.contract import Request
from iopath_bench.data.reference.torch_batches import Sample, streaming

MASK_TOKEN, NOT_PREDICTED = 103, -100
MASKED_FRACTION = 0.15


def _samples(request: Request, shards: Sequence[str]) -> Iterator[Sample]:
    rng = np.random.default_rng(request.seed)
    for sequences in request.stream("tokens", shards):
        ids = rng.permutation(sequences).astype(np.int64) % request.class_count
        is_masked = rng.random(ids.shape) < MASKED_FRACTION
        inputs = torch.from_numpy(np.where(is_masked, MASK_TOKEN, ids))
        targets = torch.from_numpy(np.where(is_masked, ids, NOT_PREDICTED))
        yield from zip(inputs, targets, strict=True)


LOADER = streaming(_samples)
