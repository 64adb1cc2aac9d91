"""Reads each file whole, and keeps its pixels as bytes. The GPU normalises them."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
import torchvision.io
from PIL import Image
from torchvision.transforms import v2

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import CROP_AREA, CROP_ASPECT, Batches, Request
from iopath_bench.loaders.reading import open_sample


def decode_bytes(content: bytes) -> torch.Tensor:
    try:
        encoded = torch.frombuffer(bytearray(content), dtype=torch.uint8)
        image: torch.Tensor = torchvision.io.decode_jpeg(encoded, torchvision.io.ImageReadMode.RGB)
    except (RuntimeError, ValueError, AttributeError):
        # Another format; damage, which PIL names; or a torchvision that has dropped its decoders.
        image = v2.functional.pil_to_tensor(Image.open(io.BytesIO(content)).convert("RGB"))
    return image


def augmentation(size: int) -> Callable[[torch.Tensor], torch.Tensor]:
    """From channels first to channels last, which is how the pixels already lie in memory."""
    crop = v2.RandomResizedCrop(size, CROP_AREA, CROP_ASPECT, antialias=True)

    def augment(image: torch.Tensor) -> torch.Tensor:
        window = v2.RandomResizedCrop.get_params(image, crop.scale, crop.ratio)
        resized: torch.Tensor = v2.functional.resized_crop(
            image, *window, crop.size, antialias=True
        )
        flipped = resized.flip(2) if torch.rand(()) < 0.5 else resized
        return flipped.permute(1, 2, 0)

    return augment


def _decoder(request: Request) -> torch_batches.Decode:
    augment = augmentation(request.input_size)

    def decode(path: str) -> torch.Tensor:
        with open_sample(path, cold=request.cold) as file:
            return augment(decode_bytes(file.read()))

    return decode


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_dataloader(request, _decoder(request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, torch_batches.decoded(request, _decoder(request)))
