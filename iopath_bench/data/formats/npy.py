"""One 3D scan in each NumPy file."""

import io
import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from iopath_bench.data.formats import Format, Layout, Synthetic

_SYNTHETIC_SHAPE = (192, 320, 320)


def _describe(file: BinaryIO) -> Layout:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    if file.tell() + math.prod(shape) * dtype.itemsize > file.seek(0, io.SEEK_END):
        raise EOFError("it is truncated")
    return Layout(sample_count=1)


def _read(file: BinaryIO, edge: int) -> Iterator[np.ndarray]:
    volume = np.load(file).squeeze()
    if volume.ndim != 3 or min(volume.shape) < edge:
        raise ValueError(
            f"it has the shape {volume.shape}, and must have three dimensions, "
            f"each at least {edge} long"
        )
    yield volume


def _synthetic_file(index: int) -> tuple[str, bytes]:
    file = io.BytesIO()
    np.save(file, np.random.default_rng(index).random(_SYNTHETIC_SHAPE, np.float32))
    return f"{index:06}.npy", file.getvalue()


FORMAT = Format(
    suffixes=(".npy",),
    describe=_describe,
    readers={"volumes": _read},
    synthetic=Synthetic(_synthetic_file),
)
