"""The loader that takes the place of an ImageFolder, its transforms and a DataLoader."""

import ctypes
import multiprocessing
import os
import random
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Literal, Self
from weakref import WeakSet

import torch
from torchvision.datasets import DatasetFolder

from iopath_bench.core.errors import CorruptImageError, InputError
from iopath_bench.loaders.imagenet import CROP_AREA, CROP_ASPECT, MEAN, STD
from iopath_bench.loaders.images import devices, ranks
from iopath_bench.loaders.images.assembly import DeviceBatch, Output, without_empty
from iopath_bench.loaders.images.crops import CentreCrops, Crops, RandomCrops
from iopath_bench.loaders.images.dataset import (
    Source,
    Transform,
    Transforms,
    find_samples,
    find_transforms,
)
from iopath_bench.loaders.images.reader import BatchReader
from iopath_bench.loaders.images.sampling import BatchIndices, BatchSampler, Epochs
from iopath_bench.loaders.images.stream import Stream, stream_batches

_SIZE, _FLIP = 224, 0.5
_SHORT_SIDE_TO_SIZE = 256 / 224
_CROP_ARGUMENTS = ("size", "resize", "scale", "ratio", "flip")


class ImageLoader:
    """Yields `(images, labels)` on `device`: cropped, resized, flipped and normalised.

    Each loop over it is the next epoch. The arguments are described in docs/loader.md.
    The rank and the GPU are settled as each loop begins: a launcher may choose them after the
    loader is built, or send a copy of it to another process.
    """

    def __init__(
        self,
        source: Source,
        batch_size: int,
        *,
        transform: Transform | None = None,
        train: bool = True,
        size: int = _SIZE,
        device: torch.device | str | int | None = None,
        decode: Literal["auto", "gpu", "cpu"] = "auto",
        workers: int | None = None,
        shuffle: bool | None = None,
        drop_last: bool = False,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        scale: tuple[float, float] = CROP_AREA,
        ratio: tuple[float, float] = CROP_ASPECT,
        flip: float = _FLIP,
        resize: int | None = None,
        mean: Sequence[float] = MEAN,
        std: Sequence[float] = STD,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        if on_error not in ("raise", "skip"):
            raise InputError(f'on_error must be "raise" or "skip", not {on_error!r}.')
        self._crops: Crops = (
            RandomCrops(size=size, scale=scale, ratio=ratio, flip=flip)
            if train
            else CentreCrops(size=size, short_side=resize or round(size * _SHORT_SIDE_TO_SIZE))
        )
        self._output = Output(
            device=devices.device_kind(device),
            size=size,
            dtype=dtype,
            channels_last=channels_last,
            mean=mean,
            std=std,
        )
        devices.check_decoder(decode, self._output.device)
        devices.workers(workers, "cpu")
        self._decode, self._workers, self._transform = decode, workers, transform
        self._on_error, self._epochs = on_error, Epochs(seed)
        self._samples = find_samples(source)
        self.dataset = source if isinstance(source, DatasetFolder) else self._samples
        self.batch_size = batch_size
        self._place = ranks.given_place(rank, world_size)
        self._sampler = BatchSampler(
            count=len(self._samples),
            batch_size=batch_size,
            shuffle=train if shuffle is None else shuffle,
            drop_last=drop_last,
            **(self._place or ranks.ALONE)._asdict(),
        )
        self._transforms()  # so that a conflict is refused now
        is_given = {
            "size": size != _SIZE,
            "resize": resize is not None,
            "scale": tuple(scale) != CROP_AREA,
            "ratio": tuple(ratio) != CROP_ASPECT,
            "flip": flip != _FLIP,
            "mean": tuple(mean) != MEAN,
            "std": tuple(std) != STD,
            "dtype": dtype == torch.uint8,
        }
        self._given = [name for name in is_given if is_given[name]]
        """The arguments to warn of, once, if a transform leaves them with no effect."""
        self.skipped: dict[str, str] = {}
        """The files that `on_error="skip"` has left out so far, each with its reason."""
        self._enter_process()

    def _enter_process(self) -> None:
        """Sets up what belongs to this process, and which a copy of the loader leaves behind."""
        self._streams = WeakSet[Stream]()
        self._next_epoch: dict[tuple[object, ...], Stream] = {}
        self._is_checked = multiprocessing.RawArray(ctypes.c_bool, self._sampler.count)
        # Noted for a loop on another thread, whose current GPU is always the first.
        self._selected_gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_streams", "_next_epoch", "_is_checked"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._enter_process()

    @property
    def device(self) -> torch.device:
        return devices.device(self._output.device, self._selected_gpu)

    @property
    def decode(self) -> devices.Decoder:
        if self._transforms().change_images:
            return "cpu"
        return devices.decoder(self._decode, self.device)

    @property
    def workers(self) -> int:
        return devices.workers(self._workers, self.decode)

    def __len__(self) -> int:
        return len(self._sampler_here())

    def set_epoch(self, epoch: int) -> None:
        """For the next loop. It is needed only to resume, or to repeat an epoch."""
        self._epochs.set(epoch)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        if len(self.dataset) != len(self._samples):
            raise InputError(
                f"the dataset has {len(self.dataset)} samples, and the loader was built on "
                f"{len(self._samples)}. Build a new ImageLoader after changing them."
            )
        sampler, count = self._sampler_here(), 0
        place = ranks.Place(sampler.rank, sampler.world_size)
        seed, epoch = self._epochs.begin()
        with closing(self._batches(replace(sampler, seed=seed), epoch)) as batches:
            for batch in without_empty(batches) if self._on_error == "skip" else batches:
                if not self._place and ranks.place_in_group() not in (None, place):
                    raise InputError(
                        "a process group was made in the middle of this loop, which has the wrong "
                        "share of the data for it. Begin the loop after init_process_group."
                    )
                count += 1
                yield batch.images, batch.labels
        if count < len(sampler) and place.world_size > 1:
            raise InputError(
                f"rank {place.rank} skipped too many files to fill its {len(sampler)} batches, so "
                "the others would wait for it forever. Remove the files in loader.skipped."
            )

    def close(self) -> None:
        """Ends the workers, which otherwise wait with the next epoch's first batches."""
        self._next_epoch.clear()
        for stream in list(self._streams):
            stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _sampler_here(self) -> BatchSampler:
        rank, world_size = self._place or ranks.current_place()
        return replace(self._sampler, rank=rank, world_size=world_size)

    def _transforms(self) -> Transforms:
        """Read for each loop, as a script may give its dataset another between epochs."""
        transforms = find_transforms(self.dataset, self._transform)
        if transforms.change_images and self._decode == "gpu":
            raise InputError(
                "a transform, and a folder's own loader or __getitem__, run on the CPU. "
                'Leave out decode="gpu".'
            )
        return transforms

    def _batches(self, sampler: BatchSampler, epoch: int) -> Generator[DeviceBatch, None, None]:
        transforms = self._transforms()
        setting = (os.getpid(), self.device, sampler, bool(transforms))
        stream = self._next_epoch.pop((*setting, epoch), None) or self._start(sampler, epoch)
        self._next_epoch.clear()
        is_kept = False
        try:
            for batches_left in reversed(range(len(sampler))):
                if (batch := next(stream, None)) is None:
                    raise InputError("the loader was closed in the middle of this epoch.")
                for warning in self._problems_with(batch, transforms):
                    # To the user's loop, which is a frame further up with `without_empty` between.
                    warnings.warn(warning, stacklevel=4 if self._on_error == "skip" else 3)
                if not batches_left:  # before the yield: a trainer that counts never comes back
                    self._epochs.finish()
                    # Workers that stayed would miss a change to the user's transforms.
                    if is_kept := not transforms:
                        self._next_epoch[*setting, epoch + 1] = stream
                yield batch
        finally:
            if not is_kept:
                stream.close()

    def _start(self, sampler: BatchSampler, epoch: int) -> Stream:
        reader, indices, output = stages_of(self, self.decode, sampler, epoch)
        seed = random.Random(f"workers {sampler.seed} {epoch} {sampler.rank}").getrandbits(32)
        self._streams.add(stream := stream_batches(reader, indices, output, self.workers, seed))
        return stream

    def _problems_with(self, batch: DeviceBatch, transforms: Transforms) -> Iterator[str]:
        """Each is told once. With `on_error="raise"`, a bad file raises instead."""
        for index, reason in batch.failures.items():
            path = self._samples.path(index)
            if self._on_error == "raise":
                raise CorruptImageError(path, reason)
            if path not in self.skipped:
                self.skipped[path] = reason
                yield f"skipped {path}: {reason}"
        if batch.is_as_transformed:
            unused, why = self._given, "returns tensors, which ImageLoader leaves as they are"
        else:
            unused = [n for n in self._given if transforms.has_crop and n in _CROP_ARGUMENTS]
            why = "has a crop, so ImageLoader only normalises"
        if unused:
            self._given = [name for name in self._given if name not in unused]
            yield f"the transform {why}: {', '.join(unused)} had no effect."


def stages_of(
    loader: ImageLoader,
    decoder: devices.Decoder,
    sampler: BatchSampler | None = None,
    epoch: int = 0,
) -> tuple[BatchReader, Iterator[BatchIndices], Output]:
    """What a loop over the loader joins up. `saturate` also times them apart, to predict it."""
    sampler = loader._sampler if sampler is None else sampler
    reader = BatchReader(
        samples=loader._samples,
        crops=loader._crops,
        transforms=loader._transforms(),
        seed=sampler.seed,
        decodes_on_gpu=decoder == "gpu",
        is_checked=loader._is_checked,
    )
    return reader, sampler.from_epoch(epoch), replace(loader._output, device=loader.device)
