"""Turns a batch buffer into a batch on its device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.utils._pytree import tree_map

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.imagenet import MEAN, STD
from iopath_bench.loaders.images.batch_buffers import BatchBuffer, Tensors
from iopath_bench.loaders.images.cpu import decode_crop
from iopath_bench.loaders.images.crops import Crop
from iopath_bench.loaders.images.devices import wait_for_stream

if TYPE_CHECKING:
    from iopath_bench.loaders.images.gpu import GpuDecoder

_HIGH_PRIORITY = -1


@dataclass(frozen=True, kw_only=True)
class Output:
    device: torch.device
    size: int
    dtype: torch.dtype | None = None
    channels_last: bool = False
    mean: Sequence[float] = MEAN
    std: Sequence[float] = STD

    def __post_init__(self) -> None:
        if self.size < 1:
            raise InputError(f"size must be 1 or more, not {self.size}.")
        if len(self.mean) != 3 or len(self.std) != 3 or not all(self.std):
            raise InputError("mean and std take a value for each of 3 channels, and no std is 0.")
        if not self.pixel_dtype.is_floating_point and self.dtype != torch.uint8:
            raise InputError(f"dtype must be a floating-point type or uint8, not {self.dtype}.")

    @property
    def pixel_dtype(self) -> torch.dtype:
        """Of the images that the loader normalises itself."""
        return self.dtype or torch.float32

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def scaling(self) -> torch.Tensor:
        """A gain and then an offset, for each channel's levels."""
        if self.dtype == torch.uint8:
            return torch.tensor([[1.0] * 3, [0.5] * 3])  # the cast then rounds
        mean, std = (torch.tensor(each, dtype=torch.float32) for each in (self.mean, self.std))
        return torch.stack([1 / (255 * std), -mean / std])


@dataclass(frozen=True, kw_only=True)
class DeviceBatch:
    images: Tensors
    labels: Tensors
    count: int
    failures: dict[int, str]
    """Why each sample that is missing from the batch could not be read, by its index."""
    is_as_transformed: bool = False

    def select(self, slots: slice) -> "DeviceBatch":
        return replace(self._map(lambda tensor: tensor[slots]), count=len(range(self.count)[slots]))

    def claimed(self) -> "DeviceBatch":
        """A copy that belongs to the caller's stream, so no later batch can be given its memory.

        `record_stream` alone would do that too, but a forked process that frees such a tensor dies.
        """
        return self._map(_claimed)

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "DeviceBatch":
        images, labels = tree_map(change, self.images), tree_map(change, self.labels)
        return replace(self, images=images, labels=labels)


def _claimed(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_cuda:
        return tensor
    tensor.record_stream(torch.cuda.current_stream(tensor.device))
    return tensor.clone()


class Assembler:
    """For one thread. Each batch is new memory, and is whole when `assemble` returns."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._scaling = output.scaling().to(output.device)
        self._decoder: GpuDecoder | None = None
        self._stream = None
        if output.device.type == "cuda":
            # Decoding is hundreds of tiny kernels in a row. Each must not wait behind the step's.
            self._stream = torch.cuda.Stream(output.device, _HIGH_PRIORITY)  # type: ignore[no-untyped-call]

    def assemble(self, buffer: BatchBuffer) -> DeviceBatch:
        with ExitStack() as stack:
            if self._stream:
                stack.enter_context(torch.cuda.device(self._stream.device))
                stack.enter_context(torch.cuda.stream(self._stream))
                stack.callback(wait_for_stream)
            return self._assemble(buffer)

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
            self._decoder = None

    def _assemble(self, buffer: BatchBuffer) -> DeviceBatch:
        output, count = self._output, len(buffer.indices)
        refused: dict[int, str] = {}
        if buffer.finished is not None:
            images = tree_map(self._moved, buffer.finished)
        elif count and len(buffer.pixel_slots) == count:
            images = self._scaled(buffer.pixels)
        else:
            shape = (count, 3, output.size, output.size)
            images = torch.empty(
                shape, dtype=output.pixel_dtype, device=output.device, memory_format=output.layout
            )
            if buffer.pixel_slots:
                images[buffer.pixel_slots] = self._scaled(buffer.pixels)
            if len(buffer.entries):
                refused = self._add_jpegs(images, buffer)
        labels = tree_map(lambda each: each.to(output.device, non_blocking=True), buffer.labels)
        if refused:
            kept = [slot for slot in range(count) if slot not in refused]
            images = images[kept].contiguous(memory_format=output.layout)
            labels = tree_map(lambda each: each[kept], labels)
        failures = buffer.failures | {buffer.indices[slot]: why for slot, why in refused.items()}
        return DeviceBatch(
            images=images,
            labels=labels,
            count=count - len(refused),
            failures=dict(sorted(failures.items())),
            is_as_transformed=buffer.finished is not None,
        )

    def _moved(self, images: torch.Tensor) -> torch.Tensor:
        output = self._output
        images = images.to(output.device, non_blocking=True)
        if output.dtype and output.dtype.is_floating_point and images.is_floating_point():
            images = images.to(output.dtype)
        return images.contiguous(memory_format=output.layout) if images.ndim == 4 else images

    def _scaled(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self._output
        levels = pixels.to(output.device, non_blocking=True).permute(0, 3, 1, 2)
        levels = levels.contiguous(memory_format=output.layout)
        if output.dtype == torch.uint8:
            return levels
        # Spread along a row, since the CPU does not vectorise a loop over three channels.
        rows = self._scaling[:, :, None, None].repeat(1, 1, 1, levels.shape[-1])
        gain, offset = rows.contiguous(memory_format=output.layout)
        return levels.float().mul_(gain).add_(offset).to(output.pixel_dtype)

    def _add_jpegs(self, images: torch.Tensor, buffer: BatchBuffer) -> dict[int, str]:
        from iopath_bench.loaders.images.gpu import GpuDecoder  # only this path needs Triton

        self._decoder = self._decoder or GpuDecoder()
        failures = {}
        for entry in self._decoder.fill(images, buffer.jpegs, buffer.entries, self._scaling):
            try:
                images[int(entry["slot"])] = self._scaled(self._on_cpu(buffer, entry)[None])[0]
            except BAD_FILE as error:
                failures[int(entry["slot"])] = why_unreadable(error)
        return failures

    def _on_cpu(self, buffer: BatchBuffer, entry: np.void) -> torch.Tensor:
        content = buffer.jpegs.numpy()[entry["start"] :][: entry["length"]].tobytes()
        crop = Crop.from_numbers(entry["crop"].tolist())
        return decode_crop(content, lambda _height, _width: crop, self._output.size, check=True)


def without_empty(batches: Iterable[DeviceBatch]) -> Iterator[DeviceBatch]:
    """Keeps up the count of batches, with no repeats, by splitting a neighbour for each empty one.

    It yields fewer only where the neighbours have too few samples.
    """
    held, owed = None, 0  # one is held back, as the empty batch may be the last
    for batch in batches:
        if batch.count:
            if held:
                yield held
            held = batch
        else:
            owed += 1
        while held and owed and held.count > 1:
            share = max(1, held.count // (owed + 1))
            yield held.select(slice(share))
            held, owed = held.select(slice(share, None)), owed - 1
    if held:
        yield held
