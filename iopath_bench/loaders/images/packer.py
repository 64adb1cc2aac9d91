"""A worker's job: from one batch's files to its parcel."""

import ctypes
import multiprocessing
import random
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.images import damage
from iopath_bench.loaders.images.batch_buffers import Contents, Parcel
from iopath_bench.loaders.images.cpu import crop_picture, decode_crop, decode_picture
from iopath_bench.loaders.images.crops import Crop, Crops
from iopath_bench.loaders.images.jpeg import plain_jpeg
from iopath_bench.loaders.images.order import Order
from iopath_bench.loaders.images.samples import Samples
from iopath_bench.loaders.images.transforms import Transforms, generators_restored, seed_generators
from iopath_bench.loaders.reading import open_sample

Flags = ctypes.Array[ctypes.c_bool]


def shared_flags(count: int) -> Flags:
    return multiprocessing.RawArray(ctypes.c_bool, count)


class _BadFileError(Exception):
    """Apart from what a transform raises: a bug there must not pass for a file to skip."""


@contextmanager
def _reading(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise _BadFileError(why_unreadable(error)) from error


class Packer(Dataset[Parcel]):
    def __init__(
        self,
        samples: Samples,
        crops: Crops,
        *,
        seed: int,
        leaves_jpegs: bool,
        transforms: Transforms | None = None,
        is_checked: Flags | None = None,
        cold: bool = False,
    ) -> None:
        """`is_checked` notes each file found free of damage, which then is not checked again."""
        self.samples, self.crops, self.leaves_jpegs = samples, crops, leaves_jpegs
        self._transforms = transforms or Transforms()
        self._is_checked = is_checked or shared_flags(len(samples))
        self._seed, self._cold = seed, cold
        self.is_closing = multiprocessing.RawValue("b", False)

    def crop(self, epoch: int, index: int, height: int, width: int) -> Crop:
        """The same whatever the workers, the batch size, the ranks and the decoder."""
        return self.crops.choose(height, width, random.Random(f"{self._seed} {epoch} {index}"))

    def __getitem__(self, order: Order) -> Parcel:
        contents = Contents()
        with generators_restored() if self._transforms else nullcontext():
            for index in order.indices:
                if self.is_closing.value:  # on slow storage, finishing could take minutes
                    raise EOFError
                try:
                    self._add(contents, order.epoch, index)
                except _BadFileError as error:
                    contents.failures[index] = str(error)
        return contents.packed()

    def _add(self, contents: Contents, epoch: int, index: int) -> None:
        transforms, label = self._transforms, int(self.samples.targets[index])
        if transforms:
            seed_generators(f"transforms {self._seed} {epoch} {index}")
        if transforms.change_images:
            image, label = self._whole_sample(index, label)
            self._add_transformed(contents, epoch, index, image)
        else:
            with _reading(*BAD_FILE):
                self._add_file(contents, epoch, index)
        contents.end_sample(index, label if transforms.label is None else transforms.label(label))

    def _add_file(self, contents: Contents, epoch: int, index: int) -> None:
        content, choose = self._read(index), partial(self.crop, epoch, index)
        is_new = not self._is_checked[index]
        if self.leaves_jpegs and (header := plain_jpeg(content)):
            if is_new and damage.is_suspect(content, header.data_at):
                damage.check(content)
            contents.add_jpeg(content, header, choose(header.height, header.width))
        else:
            contents.add_pixels(decode_crop(content, choose, self.crops.size, check=is_new))
        self._is_checked[index] = True

    def _whole_sample(self, index: int, label: int) -> tuple[Any, Any]:
        folder, read = self._transforms.subclass, self._transforms.read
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
        with _reading(*BAD_FILE):
            picture = decode_picture(self._read(index), check=not self._is_checked[index])
        self._is_checked[index] = True
        return picture, label

    def _add_transformed(self, contents: Contents, epoch: int, index: int, image: Any) -> None:
        if self._transforms.image is not None:
            image = self._transforms.image(image)
        if not isinstance(image, Image.Image):
            contents.finished.append(image)
        elif self._transforms.has_crop:
            contents.add_pixels(torch.from_numpy(np.array(image.convert("RGB"))))
        else:
            choose = partial(self.crop, epoch, index)
            contents.add_pixels(crop_picture(image.convert("RGB"), choose, self.crops.size))

    def _read(self, index: int) -> bytes:
        with open_sample(self.samples.path(index), cold=self._cold) as file:
            return file.read()
