"""A worker process's job: from one batch's files to its batch buffer."""

import ctypes
import multiprocessing
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.images import jpeg
from iopath_bench.loaders.images.batch_buffers import BatchBuffer, BatchBufferBuilder
from iopath_bench.loaders.images.cpu import crop_picture, decode_crop, decode_picture
from iopath_bench.loaders.images.crops import Crop, Crops
from iopath_bench.loaders.images.dataset import Samples, Transforms
from iopath_bench.loaders.images.sampling import BatchIndices


@dataclass(kw_only=True, eq=False)
class BatchReader(Dataset[BatchBuffer]):
    samples: Samples
    crops: Crops
    transforms: Transforms
    seed: int
    decodes_on_gpu: bool
    is_checked: ctypes.Array[ctypes.c_bool]
    """Shared by the workers: each file that was found free of damage, and is not checked again."""
    is_closing: Any = field(default_factory=lambda: multiprocessing.RawValue("b", False))

    def crop(self, epoch: int, index: int, height: int, width: int) -> Crop:
        """The same whatever the workers, the batch size, the ranks and the decoder."""
        return self.crops.choose(height, width, random.Random(f"{self.seed} {epoch} {index}"))

    def __getitem__(self, batch: BatchIndices) -> BatchBuffer:
        return self.gather(batch).build()

    def gather(self, batch: BatchIndices) -> BatchBufferBuilder:
        buffer = BatchBufferBuilder()
        with _generators_restored() if self.transforms else nullcontext():
            for index in batch.indices:
                if self.is_closing.value:  # on slow storage, finishing could take minutes
                    raise EOFError
                try:
                    self._add(buffer, batch.epoch, index)
                except _BadFileError as error:
                    buffer.failures[index] = str(error)
        return buffer

    def _add(self, buffer: BatchBufferBuilder, epoch: int, index: int) -> None:
        transforms, label = self.transforms, int(self.samples.targets[index])
        if transforms:
            _seed_generators(f"transforms {self.seed} {epoch} {index}")
        if transforms.change_images:
            image, label = self._untransformed(index, label)
            self._add_transformed(buffer, epoch, index, image)
        else:
            with _reading(*BAD_FILE), self.samples.open(index) as file:
                self._add_encoded(buffer, epoch, index, file.read())
            self.is_checked[index] = True
        buffer.end_sample(index, label if transforms.label is None else transforms.label(label))

    def _add_encoded(
        self, buffer: BatchBufferBuilder, epoch: int, index: int, content: bytes
    ) -> None:
        choose = partial(self.crop, epoch, index)
        is_new = not (self.is_checked[index] or self.samples.skips_damage_check)
        if self.decodes_on_gpu and (header := jpeg.plain_jpeg(content)):
            if is_new and jpeg.is_suspect(content, header.data_at):
                jpeg.check_for_damage(content)
            buffer.add_jpeg(content, header, choose(header.height, header.width))
        else:
            buffer.add_pixels(decode_crop(content, choose, self.crops.size, check=is_new))

    def _untransformed(self, index: int, label: int) -> tuple[Any, Any]:
        folder, read = self.transforms.subclass, self.transforms.read
        if folder is not None:
            with _reading(OSError, EOFError):
                sample = folder[index]
            if not isinstance(sample, tuple | list) or len(sample) != 2:
                name = type(folder).__name__
                raise InputError(f"{name}.__getitem__ must return an image and a label.")
            return sample[0], sample[1]
        if read is not None:
            with _reading(OSError, EOFError):
                return read(self.samples.path(index)), label
        with _reading(*BAD_FILE), self.samples.open(index) as file:
            picture = decode_picture(file.read(), check=not self.is_checked[index])
        self.is_checked[index] = True
        return picture, label

    def _add_transformed(
        self, buffer: BatchBufferBuilder, epoch: int, index: int, image: Any
    ) -> None:
        if self.transforms.image is not None:
            image = self.transforms.image(image)
        if not isinstance(image, Image.Image):
            buffer.finished.append(image)
        elif self.transforms.has_crop:
            buffer.add_pixels(torch.from_numpy(np.array(image.convert("RGB"))))
        else:
            choose = partial(self.crop, epoch, index)
            buffer.add_pixels(crop_picture(image.convert("RGB"), choose, self.crops.size))


class _BadFileError(Exception):
    """Apart from what a transform raises: a bug there must not pass for a file to skip."""


@contextmanager
def _reading(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise _BadFileError(why_unreadable(error)) from error


def _seed_generators(key: str) -> None:
    """Those that transforms draw from. `torch.manual_seed` would seed the GPUs' too."""
    random.seed(key)
    torch.default_generator.manual_seed(random.getrandbits(32))
    np.random.seed(random.getrandbits(32))


@contextmanager
def _generators_restored() -> Iterator[None]:
    """With no workers, they are the training's own."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
