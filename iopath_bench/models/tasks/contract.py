"""What a task gives the training loop. It has no loop of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from iopath_bench.data.reference.contract import Batch


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, labels.long())


@dataclass(frozen=True, kw_only=True)
class Detection:
    finish: Callable[[Any], object]
    """From the network's output to each image's boxes."""
    nms_boxes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    network: nn.Module
    make_batch: Callable[[int], Batch]
    """Random, and on the CPU."""
    criterion: Callable[[Any, Any], Tensor] | None = None
    """The loss, from the network's output and the labels."""
    loss: Callable[[nn.Module, Any, Any], Tensor] | None = None
    """In its place, for a network that must be given the labels too."""
    gpu_layout: torch.memory_format = torch.preserve_format
    detection: Detection | None = None


class Stepper(Protocol):
    samples: int
    """In each step."""

    def step(self) -> Tensor:
        """Returns a value that is finite for as long as all is well."""


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """Work that makes its own data."""

    start: Callable[[torch.device, int, bool], Stepper]
    """From the device, the batch size, and whether to compile."""
