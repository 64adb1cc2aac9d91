"""Streams tar shards through the webdataset library, and decodes as the uint8 loader does."""

import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import webdataset
from webdataset.tariterators import group_by_keys, tar_file_expander

from iopath_bench.data.reference.contract import Request
from iopath_bench.data.reference.torch_batches import Sample, streaming
from iopath_bench.data.reference.torch_images import skipping_bad, uint8_decoder
from iopath_bench.data.sources import open_file

_SHUFFLE_BUFFER = 32  # a job would use more, which only takes longer to fill


def _packer(request: Request, count: int) -> Callable[[str], None]:
    sources = itertools.cycle(zip(request.paths, request.labels, strict=True))

    def write(shard: str) -> None:
        with open(shard, "wb") as file, webdataset.TarWriter(file) as writer:
            for key, (path, label) in enumerate(itertools.islice(sources, count)):
                writer.write({"__key__": str(key), "jpg": request.read_image(path), "cls": label})

    return write


def _samples(request: Request, shards: Sequence[str]) -> Iterator[Sample]:
    def opened() -> Iterator[dict[str, object]]:
        for turn, shard in enumerate(itertools.cycle(shards)):
            with open_file(shard, cold=request.cold) as file:
                yield {"url": str(turn), "stream": file}

    shuffle = webdataset.shuffle(_SHUFFLE_BUFFER, initial=1)
    records = shuffle(group_by_keys(tar_file_expander(opened())))
    images = ((io.BytesIO(record["jpg"]), int(record["cls"])) for record in records)
    return skipping_bad(images, uint8_decoder(request.input_size))


LOADER = replace(streaming(_samples), packer=_packer)
