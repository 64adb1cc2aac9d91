"""One module for each `task` in the catalog. Weights and data are random.

A module has `build`, which gives a `Task`. Work that makes its own data has `start` instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from iopath_bench.models.catalog import Model
from iopath_bench.process.importing import import_heavy

Batch = tuple[Tensor, Any]
OBJECTS_PER_IMAGE = 7  # COCO's mean


@dataclass(frozen=True, kw_only=True)
class Task:
    """What the training step needs of a model. A task has no loop of its own."""

    network: nn.Module
    make_batch: Callable[[int], Batch]
    """Random inputs and labels, on the CPU."""
    criterion: Callable[[Any, Any], Tensor] | None = None
    """The loss, from the network's output and the labels."""
    loss: Callable[[nn.Module, Any, Any], Tensor] | None = None
    """In its place, for a network that must be given the labels too."""
    gpu_layout: torch.memory_format = torch.preserve_format
    postprocess: Callable[[Any], object] | None = None
    """Of a detector: from the network's output to each image's boxes."""
    nms_boxes: int | None = None


class Simulation(Protocol):
    samples: int
    """In each step."""

    def step(self) -> Tensor:
        """Returns a value that is finite for as long as all is well."""


def build_task(model: Model) -> Task:
    task: Task = import_heavy(f"{__name__}.{model.task}").build(model)
    return task


def start_simulation(
    model: Model, device: torch.device, batch_size: int, compiled: bool
) -> Simulation:
    start: Callable[..., Simulation] = import_heavy(f"{__name__}.{model.task}").start
    return start(model, device, batch_size, compiled)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, labels.long())


def random_boxes(count: int) -> Tensor:
    """Each as its centre, width and height, in fractions of the image."""
    return torch.cat([0.25 + 0.5 * torch.rand(count, 2), 0.05 + 0.4 * torch.rand(count, 2)], dim=1)
