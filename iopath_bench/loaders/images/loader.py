"""The loader that takes the place of an ImageFolder, its transforms and a DataLoader."""

import os
import random
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self
from weakref import WeakSet

import torch
from torchvision.datasets import DatasetFolder

from iopath_bench.core.errors import CorruptImageError, InputError
from iopath_bench.data.reference.contract import CROP_AREA, CROP_ASPECT, MEAN, STD, Batch
from iopath_bench.loaders.images import defaults, ranks
from iopath_bench.loaders.images.assembly import Assembled, Output
from iopath_bench.loaders.images.crops import CentreCrops, Crops, RandomCrops
from iopath_bench.loaders.images.epochs import Epochs
from iopath_bench.loaders.images.order import Orders
from iopath_bench.loaders.images.packer import Flags, Packer, shared_flags
from iopath_bench.loaders.images.samples import Source, find_samples
from iopath_bench.loaders.images.skipping import without_empty
from iopath_bench.loaders.images.stream import Stream, stream_batches
from iopath_bench.loaders.images.transforms import (
    OverridableArguments,
    Transform,
    Transforms,
    find_transforms,
)

_SIZE, _FLIP = 224, 0.5
_SHORT_SIDE_TO_SIZE = 256 / 224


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
            device=defaults.device_kind(device),
            size=size,
            dtype=dtype,
            channels_last=channels_last,
            mean=mean,
            std=std,
        )
        defaults.check_decoder(decode, self._output.device)
        defaults.workers(workers, "cpu")
        self._decode, self._workers, self._transform = decode, workers, transform
        self._on_error, self._epochs = on_error, Epochs(seed)
        self._samples = find_samples(source)
        self.dataset = source if isinstance(source, DatasetFolder) else self._samples
        self.batch_size = batch_size
        self._place = ranks.given_place(rank, world_size)
        self._orders = partial(
            Orders,
            count=len(self._samples),
            batch_size=batch_size,
            shuffle=train if shuffle is None else shuffle,
            drop_last=drop_last,
        )
        self._orders_at(self._place or ranks.ALONE)  # so that a wrong argument is refused now
        self._transforms()
        self._arguments = OverridableArguments(
            size=size != _SIZE,
            resize=resize is not None,
            scale=tuple(scale) != CROP_AREA,
            ratio=tuple(ratio) != CROP_ASPECT,
            flip=flip != _FLIP,
            mean=tuple(mean) != MEAN,
            std=tuple(std) != STD,
            dtype=dtype == torch.uint8,
        )
        self.skipped: dict[str, str] = {}
        """The files that `on_error="skip"` has left out so far, each with its reason."""
        self._local = _ProcessState(len(self._samples))

    @property
    def device(self) -> torch.device:
        return defaults.device(self._output.device, self._local.selected_gpu)

    @property
    def decode(self) -> defaults.Decoder:
        if self._transforms().change_images:
            return "cpu"
        return defaults.decoder(self._decode, self.device)

    @property
    def workers(self) -> int:
        return defaults.workers(self._workers, self.decode)

    def __len__(self) -> int:
        return len(self._orders_at(self._place or ranks.current_place()))

    def set_epoch(self, epoch: int) -> None:
        """For the next loop. It is needed only to resume, or to repeat an epoch."""
        self._epochs.set(epoch)

    def __iter__(self) -> Iterator[Batch]:
        if len(self.dataset) != len(self._samples):
            raise InputError(
                f"the dataset has {len(self.dataset)} samples, and the loader was built on "
                f"{len(self._samples)}. Build a new ImageLoader after changing them."
            )
        place = self._place or ranks.current_place()
        seed, epoch = self._epochs.begin()
        orders, count = self._orders_at(place, seed), 0
        with closing(self._batches(orders, epoch)) as batches:
            for batch in without_empty(batches) if self._on_error == "skip" else batches:
                if not self._place and ranks.place_in_group() not in (None, place):
                    raise InputError(
                        "a process group was made in the middle of this loop, which has the wrong "
                        "share of the data for it. Begin the loop after init_process_group."
                    )
                count += 1
                yield batch.images, batch.labels
        if count < len(orders) and place.world_size > 1:
            raise InputError(
                f"rank {place.rank} skipped too many files to fill its {len(orders)} batches, so "
                "the others would wait for it forever. Remove the files in loader.skipped."
            )

    def close(self) -> None:
        """Ends the workers, which otherwise wait with the next epoch's first batches."""
        self._local.waiting.clear()
        for stream in list(self._local.streams):
            stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _orders_at(self, place: ranks.Place, seed: int = 0) -> Orders:
        return self._orders(seed=seed, rank=place.rank, world_size=place.world_size)

    def _transforms(self) -> Transforms:
        """Read for each loop, as a script may give its dataset another between epochs."""
        transforms = find_transforms(self.dataset, self._transform)
        if transforms.change_images and self._decode == "gpu":
            raise InputError(
                "a transform, and a folder's own loader or __getitem__, run on the CPU. "
                'Leave out decode="gpu".'
            )
        return transforms

    def _batches(self, orders: Orders, epoch: int) -> Generator[Assembled, None, None]:
        transforms, waiting = self._transforms(), self._local.waiting
        setting = (os.getpid(), self.device, orders, bool(transforms))
        stream = waiting.pop((*setting, epoch), None) or self._start(orders, epoch, transforms)
        waiting.clear()
        is_kept = False
        try:
            for batches_left in reversed(range(len(orders))):
                batch = self._next_batch(stream)
                self._report(batch, transforms)
                if not batches_left:  # before the yield: a trainer that counts never comes back
                    self._epochs.finish()
                    # Workers that stayed would miss a change to the user's transforms.
                    if is_kept := not transforms:
                        waiting[*setting, epoch + 1] = stream
                yield batch
        finally:
            if not is_kept:
                stream.close()

    def _start(self, orders: Orders, epoch: int, transforms: Transforms) -> Stream:
        packer = Packer(
            self._samples,
            self._crops,
            seed=orders.seed,
            leaves_jpegs=self.decode == "gpu",
            transforms=transforms,
            is_checked=self._local.is_checked,
        )
        output = replace(self._output, device=self.device)
        seed = random.Random(f"workers {orders.seed} {epoch} {orders.rank}").getrandbits(32)
        stream = stream_batches(packer, orders.from_epoch(epoch), output, self.workers, seed)
        self._local.streams.add(stream)
        return stream

    def _next_batch(self, stream: Stream) -> Assembled:
        """`watch` times this call."""
        if (batch := next(stream, None)) is None:
            raise InputError("the loader was closed in the middle of this epoch.")
        return batch

    def _report(self, batch: Assembled, transforms: Transforms) -> None:
        users_loop = 5 if self._on_error == "skip" else 4  # as `without_empty` is then between
        for index, reason in batch.failures.items():
            path = self._samples.path(index)
            if self._on_error == "raise":
                raise CorruptImageError(path, reason)
            if path not in self.skipped:
                self.skipped[path] = reason
                warnings.warn(f"skipped {path}: {reason}", stacklevel=users_loop)
        if warning := self._arguments.warning(batch.is_as_transformed, transforms.has_crop):
            warnings.warn(warning, stacklevel=users_loop)


class _ProcessState:
    """What a loader holds of the process that it is in. A copy of it starts anew."""

    def __init__(self, sample_count: int) -> None:
        self.waiting: dict[tuple[object, ...], Stream] = {}
        self.streams = WeakSet[Stream]()
        self.is_checked: Flags = shared_flags(sample_count)
        # Noted for a loop on another thread, whose current GPU is always the first.
        self.selected_gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]

    def __reduce__(self) -> tuple[Any, ...]:
        return _ProcessState, (len(self.is_checked),)
