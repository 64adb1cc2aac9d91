"""From a batch buffer's JPEGs to their places in a batch, on the GPU."""

import subprocess
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import torch
import triton

from iopath_bench.core.errors import MeasurementError
from iopath_bench.loaders.images.devices import wait_for_stream
from iopath_bench.loaders.images.kernel import resample
from iopath_bench.loaders.images.nvjpeg import NvJpeg, RefusedError

_MAX_DECODED_BYTES = 2**28  # at a time, however large the images. A batch of ImageNet's fits.
_PITCH_MULTIPLE = 64


class GpuDecoder:
    """Works on the current stream."""

    def __init__(self) -> None:
        self._canvas = torch.empty(_MAX_DECODED_BYTES, dtype=torch.uint8, device="cuda")
        wait_for_stream()  # nvJPEG needs this thread to have the GPU's context
        self._nvjpeg = NvJpeg()

    def fill(
        self, batch: torch.Tensor, jpegs: torch.Tensor, entries: np.ndarray, scaling: torch.Tensor
    ) -> list[np.void]:
        """Returns the entries that nvJPEG refused."""
        refused, groups = [], list(_groups(entries))
        while groups:
            group = groups.pop()
            try:
                self._fill(batch, jpegs, group, scaling)
            except RefusedError:  # it does not say which file
                if len(group) == 1:
                    refused.append(group[0])
                else:
                    groups += np.array_split(group, 2)
            finally:
                wait_for_stream()  # before the canvas is used again, or the files are freed
        return refused

    def close(self) -> None:
        self._nvjpeg.close()

    def _fill(
        self, batch: torch.Tensor, jpegs: torch.Tensor, group: np.ndarray, scaling: torch.Tensor
    ) -> None:
        pitches, plane_bytes = _layout(group)
        starts = self._canvas.data_ptr() + 3 * (np.cumsum(plane_bytes) - plane_bytes)
        self._nvjpeg.decode(
            jpegs.data_ptr() + group["start"],
            group["length"],
            starts[:, None] + plane_bytes[:, None] * np.arange(3),
            pitches,
            torch.cuda.current_stream().cuda_stream,
        )
        resample(starts, plane_bytes, pitches, group["crop"], group["slot"], batch, scaling)


def has_jpeg_engine() -> bool:
    """Of the current GPU. It raises if that cannot decode at all."""
    try:
        triton.runtime.driver.active.get_current_device()  # this builds Triton's launcher
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        raise MeasurementError(
            f"Triton cannot run here: {error}", "it needs a C compiler and Python's headers."
        ) from error
    wait_for_stream()
    with closing(NvJpeg()) as nvjpeg:
        return nvjpeg.has_engine


def _layout(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pitches = -(-entries["width"] // _PITCH_MULTIPLE) * _PITCH_MULTIPLE
    return pitches, pitches * entries["height"]


def _groups(entries: np.ndarray) -> Iterator[np.ndarray]:
    while len(entries):
        ends = np.cumsum(3 * _layout(entries)[1])
        count = np.searchsorted(ends, _MAX_DECODED_BYTES, side="right")
        yield entries[:count]
        entries = entries[count:]
