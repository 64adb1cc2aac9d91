"""The usual PyTorch recipe: PIL, torchvision's transforms, and float32 batches from workers."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from PIL import Image
from torchvision import transforms

from iopath_bench.data.reference import torch_batches
from iopath_bench.data.reference.contract import CROP_AREA, CROP_ASPECT, MEAN, STD, Batches, Request
from iopath_bench.loaders.reading import open_sample


class _Decode:
    def __init__(self, request: Request) -> None:
        self.cold = request.cold
        self.transform = transforms.Compose(
            [
                transforms.RandomResizedCrop(request.input_size, CROP_AREA, CROP_ASPECT),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __call__(self, path: str) -> torch.Tensor:
        with open_sample(path, cold=self.cold) as file:
            image = Image.open(file).convert("RGB")
        sample: torch.Tensor = self.transform(image)
        return sample


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    return torch_batches.open_dataloader(request, _Decode(request))


def batch_maker(request: Request) -> Callable[[], object]:
    return torch_batches.batch_maker(request, torch_batches.decoded(request, _Decode(request)))
