"""Segmenting 3D volumes with a U-Net."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import Batch, Task, cross_entropy

_UNET_WIDTHS = (32, 64, 128, 256, 320)


def build(model: Model) -> Task:
    patch = (model.input_size,) * 3

    def make_batch(size: int) -> Batch:
        return torch.randn(size, 1, *patch), torch.randint(model.class_count, (size, *patch))

    return Task(
        network=_UNet3d(model.class_count),
        make_batch=make_batch,
        criterion=cross_entropy,
        gpu_layout=torch.channels_last_3d,
    )


def _convolutions(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
        nn.Conv3d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


class _UNet3d(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        steps = list(pairwise(_UNET_WIDTHS))
        self.first = _convolutions(1, _UNET_WIDTHS[0])
        self.downs = nn.ModuleList(_convolutions(thin, wide, 2) for thin, wide in steps)
        self.ups = nn.ModuleList(nn.ConvTranspose3d(wide, thin, 2, 2) for thin, wide in steps[::-1])
        self.joins = nn.ModuleList(_convolutions(2 * thin, thin) for thin, _ in steps[::-1])
        self.last = nn.Conv3d(_UNET_WIDTHS[0], class_count, 1)

    def forward(self, patch: Tensor) -> Tensor:
        skipped = [self.first(patch)]
        for down in self.downs:
            skipped.append(down(skipped[-1]))
        features = skipped.pop()
        for up, join in zip(self.ups, self.joins, strict=True):
            features = join(torch.cat([up(features), skipped.pop()], dim=1))
        logits: Tensor = self.last(features)
        return logits
