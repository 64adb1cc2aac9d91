"""nvJPEG's batched decoder, through ctypes, from the copy of the library that torchvision ships.

torchvision's own wrapper decodes on a private stream of low priority, where each image queues
behind the training step. nvImageCodec takes the GIL for each image. Neither keeps up.
"""

import ctypes
import os
from functools import cache
from pathlib import Path

import numpy as np
import torchvision

from iopath_bench.core.errors import MeasurementError

_GPU_HYBRID_BACKEND, _HARDWARE_BACKEND = 2, 3
# With pipelining, nvJPEG is faster alone, and half as fast beside a training step.
_HW_DECODE_NO_PIPELINE = 1
_OUTPUT_PLANAR_RGB = 3
_PLANES, _MAX_PLANES = 3, 4
# A bad parameter, a bad JPEG, two kinds of "not supported", and an incomplete bitstream.
_REFUSALS = (2, 3, 4, 9, 10)
_LIBRARY_NAMES = ("libnvjpeg.so.13", "libnvjpeg.so.12")


class RefusedError(Exception):
    """A file among those given is damaged, or of a kind that this GPU does not decode."""


class NvJpeg:
    """Use it where the GPU's context is current, and from one thread at a time."""

    def __init__(self) -> None:
        self._library = _load_library()
        self._handle, self._state = ctypes.c_void_p(), ctypes.c_void_p()
        create, handle = self._library.nvjpegCreateEx, ctypes.byref(self._handle)
        self.has_engine = not create(_HARDWARE_BACKEND, None, None, _HW_DECODE_NO_PIPELINE, handle)
        """Without a JPEG engine, decoding takes the GPU's own cores."""
        if not self.has_engine:
            self._call("nvjpegCreateEx", _GPU_HYBRID_BACKEND, None, None, 0, handle)
        self._call("nvjpegJpegStateCreate", self._handle, ctypes.byref(self._state))

    def decode(
        self,
        files: np.ndarray,
        lengths: np.ndarray,
        planes: np.ndarray,
        pitches: np.ndarray,
        stream: int,
    ) -> None:
        """From the host's addresses in `files`, to each one's three on the device in `planes`."""
        images = np.zeros((len(files), 2, _MAX_PLANES), np.int64)  # as nvjpegImage_t
        images[:, 0, :_PLANES], images[:, 1, :_PLANES] = planes, pitches[:, None]
        arrays = [np.ascontiguousarray(array, np.int64) for array in (files, lengths, images)]
        decoder = (self._handle, self._state)
        self._call("nvjpegDecodeBatchedInitialize", *decoder, len(files), 1, _OUTPUT_PLANAR_RGB)
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
        self._call("nvjpegDecodeBatched", *decoder, *pointers, ctypes.c_void_p(stream))

    def close(self) -> None:
        self._library.nvjpegJpegStateDestroy(self._state)
        self._library.nvjpegDestroy(self._handle)

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._library, function)(*arguments)
        if status in _REFUSALS and function == "nvjpegDecodeBatched":
            raise RefusedError
        if status:
            raise MeasurementError(f"{function} failed with status {status}.")


@cache
def _load_library() -> ctypes.CDLL:
    shipped = Path(f"{os.path.dirname(torchvision.__file__)}.libs").glob("libnvjpeg*")
    for name in (*map(str, shipped), *_LIBRARY_NAMES):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise MeasurementError(
        "cannot find the nvJPEG library.",
        "install a CUDA build of torchvision, or the CUDA toolkit.",
    )
