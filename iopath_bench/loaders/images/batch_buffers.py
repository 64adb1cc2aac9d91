"""What a worker process hands over for one batch."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import default_collate

from iopath_bench.core.errors import InputError
from iopath_bench.loaders.images.crops import CROP_COLUMNS, Crop
from iopath_bench.loaders.images.jpeg import PlainJpeg
from iopath_bench.loaders.sharing import shared_now

JPEG_ENTRY = np.dtype(
    [(name, np.int64) for name in ("slot", "start", "length", "height", "width")]
    + [("crop", np.int64, CROP_COLUMNS)]
)


Tensors = Any
"""A tensor; or lists and dicts of them, where the user's transform returns several."""


@dataclass(kw_only=True)
class BatchBuffer:
    """A few large pieces, as each small one would cost the training process time to receive.

    A slot is a place in the batch. Each is in `pixel_slots` or in `entries`, or all are `finished`.
    """

    indices: list[int]
    labels: Tensors
    pixels: torch.Tensor
    """Crops, as uint8 with the channels last."""
    pixel_slots: list[int]
    jpegs: torch.Tensor
    """The files that are left for the GPU, end to end."""
    entries: np.ndarray
    finished: Tensors | None
    """What the user's transform returned, where that was no PIL image."""
    failures: dict[int, str]
    """Why each sample that has no slot could not be read, by its index."""

    def pin_memory(self) -> Self:
        """On the DataLoader's thread, which so also frees the shared memory: that takes 5 ms."""
        self.jpegs, self.pixels = self.jpegs.pin_memory(), self.pixels.pin_memory()
        self.labels = tree_map(torch.Tensor.pin_memory, self.labels)
        if self.finished is not None:
            self.finished = tree_map(torch.Tensor.pin_memory, self.finished)
        return self


@dataclass
class BatchBufferBuilder:
    indices: list[int] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    pixels: dict[int, torch.Tensor] = field(default_factory=dict)
    jpegs: bytearray = field(default_factory=bytearray)
    entries: list[tuple[object, ...]] = field(default_factory=list)
    finished: list[Any] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)

    def add_pixels(self, pixels: torch.Tensor) -> None:
        self.pixels[len(self.indices)] = pixels

    def add_jpeg(self, content: bytes, header: PlainJpeg, crop: Crop) -> None:
        place = (len(self.indices), len(self.jpegs), len(content))
        self.entries.append((*place, header.height, header.width, crop.numbers()))
        self.jpegs += content

    def end_sample(self, index: int, label: object) -> None:
        self.indices.append(index)
        self.labels.append(label)

    def build(self) -> BatchBuffer:
        if self.finished and self.pixels:
            raise InputError("the transform must return a PIL image for every sample, or for none.")
        nothing = torch.empty(0, dtype=torch.uint8)
        jpegs = torch.frombuffer(self.jpegs, dtype=torch.uint8) if self.jpegs else nothing
        return BatchBuffer(
            indices=self.indices,
            labels=_collated(self.labels, "labels") if self.labels else nothing,
            pixels=_collated(list(self.pixels.values()), "images") if self.pixels else nothing,
            pixel_slots=list(self.pixels),
            jpegs=shared_now(jpegs),
            entries=np.array(self.entries, JPEG_ENTRY),
            finished=_collated(self.finished, "images") if self.finished else None,
            failures=self.failures,
        )


def _collated(samples: list[Any], what: str) -> Tensors:
    """In a worker, this stacks straight into shared memory."""
    shapes = {tuple(map(np.shape, tree_leaves(sample))) for sample in samples}
    if len(shapes) > 1:
        one, other, *_ = (", ".join(str(list(shape)) for shape in each) for each in shapes)
        raise InputError(
            f"the transformed {what} differ in shape ({one} and {other}), so they cannot be "
            "batched. Add a step that fixes their shape, such as a crop."
        )
    batch = default_collate(samples)
    for leaf in tree_leaves(batch):
        if not isinstance(leaf, torch.Tensor):
            kind = type(leaf).__name__
            raise InputError(f"the transformed {what} must be tensors or numbers, not {kind}.")
    return tree_map(shared_now, batch)
