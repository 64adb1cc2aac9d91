"""For each kind of data: what its files are called, and how to make one."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from iopath_bench.data.record import DataKind
from iopath_bench.data.worker.jpegs import make_jpeg

_CLASS_COUNT = 64
_TOKENS_IN_A_SHARD, _VOCABULARY = 2**22, 30_522
_VOLUME_SHAPE = (192, 320, 320)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: Callable[[int], str]
    content: Callable[[int], bytes]
    files_in_a_task: int


def _token_shard(index: int) -> bytes:
    rng = np.random.default_rng(index)
    return rng.integers(_VOCABULARY, size=_TOKENS_IN_A_SHARD, dtype=np.uint16).tobytes()


def _volume(index: int) -> bytes:
    file = io.BytesIO()
    np.save(file, np.random.default_rng(index).random(_VOLUME_SHAPE, np.float32))
    return file.getvalue()


RECIPES: dict[DataKind, Recipe] = {
    "images": Recipe(
        name=lambda index: f"class{index % _CLASS_COUNT:02}/{index:06}.jpg",
        content=make_jpeg,
        files_in_a_task=64,
    ),
    "tokens": Recipe(name=lambda index: f"{index:06}.bin", content=_token_shard, files_in_a_task=1),
    "volumes": Recipe(name=lambda index: f"{index:06}.npy", content=_volume, files_in_a_task=1),
}
