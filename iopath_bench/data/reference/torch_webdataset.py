"""Streams tar shards through the webdataset library, and decodes as the uint8 loader does."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, Request, nothing_decodes
from iopath_bench.data.reference.torch_uint8 import augmentation, decode_bytes
from iopath_bench.loaders.bad_files import BAD_FILE
from iopath_bench.loaders.reading import open_sample

_SHUFFLE_BUFFER = 32  # a job would use more, which only takes longer to fill


def pack(request: Request, shards: Sequence[str], samples_each: int) -> None:
    sources = itertools.cycle(zip(request.paths, request.labels, strict=True))
    for shard in shards:
        with open(shard, "wb") as file, webdataset.TarWriter(file) as writer:
            for key, (path, label) in enumerate(itertools.islice(sources, samples_each)):
                writer.write({"__key__": str(key), "jpg": Path(path).read_bytes(), "cls": label})


def _samples(request: Request, shards: Sequence[str]) -> Iterator[torch_batches.Sample]:
    augment, failures = augmentation(request.input_size), 0
    records = group_by_keys(tar_file_expander(_opened(shards, cold=request.cold)))
    for record in webdataset.shuffle(_SHUFFLE_BUFFER, initial=1)(records):
        failures += 1
        with suppress(*BAD_FILE):
            sample, failures = (augment(decode_bytes(record["jpg"])), int(record["cls"])), 0
        if failures == 0:
            yield sample
        elif failures > 100 * _SHUFFLE_BUFFER:
            raise nothing_decodes("the shards hold no good image")


def _opened(shards: Sequence[str], *, cold: bool) -> Iterator[dict[str, object]]:
    for turn, shard in enumerate(itertools.cycle(shards)):
        with open_sample(shard, cold=cold) as file:
            yield {"url": str(turn), "stream": file}


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_stream(request, partial(_samples, request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, _samples(request, request.paths))
