"""Shards of uint16 tokens, end to end, with no header."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from iopath_bench.data.formats import Format, Layout, Synthetic

_SEQUENCES_PER_READ = 64
_TOKENS_PER_SHARD, _VOCABULARY = 2**22, 30_522


def _read(file: BinaryIO, length: int) -> Iterator[np.ndarray]:
    while count := len(block := file.read(2 * length * _SEQUENCES_PER_READ)) // (2 * length):
        yield np.frombuffer(block, np.uint16, count * length).reshape(count, length)


def _synthetic_file(index: int) -> tuple[str, bytes]:
    tokens = np.random.default_rng(index).integers(0, _VOCABULARY, _TOKENS_PER_SHARD, np.uint16)
    return f"{index:06}.bin", tokens.tobytes()


FORMAT = Format(
    suffixes=(".bin",),
    describe=lambda _file: Layout(sample_count=None),  # any bytes are tokens
    readers={"tokens": _read},
    shard_pattern="stream",
    synthetic=Synthetic(_synthetic_file),
)
