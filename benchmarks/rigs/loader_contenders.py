"""The loaders to compare. Each yields normalised batches on the device for ever.

All of them take a random crop, resize it to 224 with antialiasing, and flip it.
"""

import itertools
import random
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torchvision import datasets, transforms

from iopath_bench.loaders import ImageLoader
from iopath_bench.loaders.imagenet import CROP_AREA, CROP_ASPECT, MEAN, STD
from iopath_bench.loaders.images.crops import RandomCrops
from iopath_bench.loaders.images.jpeg import plain_jpeg

SIZE = 224
Batches = Generator[tuple[torch.Tensor, torch.Tensor], None, None]


@dataclass(frozen=True)
class Job:
    folder: Path
    batch_size: int
    workers: int
    device: str


def stock(job: Job) -> Batches:
    """As one long epoch, so that it never pauses for new workers."""
    steps = [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip()]
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    loader = torch.utils.data.DataLoader(
        torch.utils.data.ConcatDataset([datasets.ImageFolder(job.folder, transform)] * 200),
        batch_size=job.batch_size,
        shuffle=True,
        num_workers=job.workers,
        pin_memory=job.device == "cuda",
    )
    for images, labels in loader:
        yield images.to(job.device, non_blocking=True), labels.to(job.device, non_blocking=True)


def image_loader(decode: str, job: Job) -> Batches:
    options = {"workers": job.workers, "device": job.device, "decode": decode}
    with ImageLoader(job.folder, job.batch_size, channels_last=True, **options) as loader:
        while True:
            yield from loader


def dali(job: Job) -> Batches:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    on_gpu = job.device == "cuda"

    @pipeline_def(
        batch_size=job.batch_size, num_threads=job.workers, device_id=0 if on_gpu else None
    )
    def pipeline() -> Any:
        files, labels = fn.readers.file(file_root=str(job.folder), random_shuffle=True)
        images = fn.decoders.image_random_crop(
            files,
            device="mixed" if on_gpu else "cpu",
            random_area=CROP_AREA,
            random_aspect_ratio=CROP_ASPECT,
        )
        images = fn.crop_mirror_normalize(
            fn.resize(images, size=[SIZE, SIZE], antialias=True),
            dtype=types.FLOAT,
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STD],
            mirror=fn.random.coin_flip(),
        )
        return images, labels

    for [batch] in DALIGenericIterator(pipeline(), ["images", "labels"]):
        yield batch["images"], batch["labels"].squeeze(1).to(job.device)


def spdl(job: Job) -> Batches:
    """Threads, with FFmpeg's decoder and filters."""
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    crops, rng = RandomCrops(size=SIZE), random.Random(0)
    mean, std = (255 * torch.tensor(each, device=job.device) for each in (MEAN, STD))

    def decode(sample: tuple[str, int]) -> tuple[Any, int]:
        content = Path(sample[0]).read_bytes()
        rows, columns, is_flipped = crops.choose(*plain_jpeg(content)[:2], rng)
        filters = (
            f"crop={columns.length}:{rows.length}:{columns.start}:{rows.start},"
            f"scale={SIZE}:{SIZE}:flags=bilinear,format=rgb24{',hflip' * is_flipped}"
        )
        return spdl.io.decode_packets(spdl.io.demux_image(content), filter_desc=filters), sample[1]

    def collate(samples: list[tuple[Any, int]]) -> tuple[torch.Tensor, torch.Tensor]:
        frames, labels = zip(*samples, strict=True)
        pixels = spdl.io.to_torch(spdl.io.convert_frames(list(frames))).to(job.device)
        images = (pixels - mean).div_(std).permute(0, 3, 1, 2)
        return images, torch.tensor(labels, device=job.device)

    pipeline = (
        PipelineBuilder()
        .add_source(itertools.cycle(datasets.ImageFolder(job.folder).samples))
        .pipe(decode, concurrency=job.workers)
        .aggregate(job.batch_size)
        .pipe(collate)
        .add_sink(2)
        .build(num_threads=job.workers + 1)
    )
    with pipeline.auto_stop():
        yield from pipeline
