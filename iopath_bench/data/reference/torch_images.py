"""The usual PyTorch recipe for images, and the same with uint8 batches."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import BinaryIO

import torch
import torchvision.io
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import Batches, ReferenceLoader, Request, nothing_decodes
from iopath_bench.data.reference.torch_batches import Sample
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.imagenet import CROP_AREA, CROP_ASPECT, MEAN, STD

_MAX_FAILURES_IN_A_ROW = 3200

Decode = Callable[[BinaryIO], torch.Tensor]


def _stock_decoder(size: int) -> Decode:
    """PIL, torchvision's transforms, and float32."""
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(size, CROP_AREA, CROP_ASPECT),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    return lambda file: transform(Image.open(file).convert("RGB"))


def uint8_decoder(size: int) -> Decode:
    """It reads each file whole, and keeps its pixels as bytes. The GPU normalises them."""
    return lambda file: augmented(_decode_bytes(file.read()), size)


def _decode_bytes(content: bytes) -> torch.Tensor:
    try:
        encoded = torch.frombuffer(bytearray(content), dtype=torch.uint8)
        image: torch.Tensor = torchvision.io.decode_jpeg(encoded, torchvision.io.ImageReadMode.RGB)
    except (RuntimeError, ValueError, AttributeError):
        # Another format; damage, which PIL names; or a torchvision that has dropped its decoders.
        image = v2.functional.pil_to_tensor(Image.open(io.BytesIO(content)).convert("RGB"))
    return image


def augmented(image: torch.Tensor, size: int) -> torch.Tensor:
    """From channels first to channels last, which is how the pixels already lie in memory."""
    window = v2.RandomResizedCrop.get_params(image, CROP_AREA, CROP_ASPECT)
    resized: torch.Tensor = v2.functional.resized_crop(image, *window, [size] * 2, antialias=True)
    return (resized.flip(2) if torch.rand(()) < 0.5 else resized).permute(1, 2, 0)


def skipping_bad(images: Iterable[tuple[BinaryIO, int]], decode: Decode) -> Iterator[Sample]:
    """For an endless stream, which could otherwise spin for ever."""
    failures = 0
    for image, label in images:
        try:
            sample, failures = (decode(image), label), 0
        except BAD_FILE as error:
            if (failures := failures + 1) > _MAX_FAILURES_IN_A_ROW:
                raise nothing_decodes(why_unreadable(error)) from error
        else:
            yield sample


def _decoding_with(decoder: Callable[[int], Decode]) -> ReferenceLoader:
    """It reads loose images in a random order, and streams shards."""

    def stream(request: Request, shards: Sequence[str]) -> Iterator[Sample]:
        # The labels' values cost nothing, so a format need not read its own.
        images = zip(request.stream("images", shards), itertools.cycle(request.labels))
        return skipping_bad(images, decoder(request.input_size))

    def by_path(request: Request) -> torch_batches.Decode:
        return partial(decode_file, request, decoder(request.input_size))

    def open_batches(request: Request) -> AbstractContextManager[Batches]:
        if request.format.shard_pattern:
            return torch_batches.streaming(stream).open_batches(request)
        return torch_batches.open_dataloader(request, by_path(request))

    def batch_maker(request: Request) -> Callable[[], object]:
        if request.format.shard_pattern:
            return torch_batches.streaming(stream).batch_maker(request)
        return torch_batches.batch_maker(request, torch_batches.decoded(request, by_path(request)))

    return ReferenceLoader(open_batches=open_batches, batch_maker=batch_maker)


def decode_file(request: Request, decode: Decode, path: str) -> torch.Tensor:
    with request.open_image(path) as image:
        return decode(image)


STOCK, UINT8 = _decoding_with(_stock_decoder), _decoding_with(uint8_decoder)
