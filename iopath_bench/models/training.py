"""The one training step, for `saturate` and for every benchmark."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import DTYPES, Device
from iopath_bench.models.record import Precision
from iopath_bench.models.tasks import Batch, Task

_CONTAINERS = (nn.Sequential, nn.ModuleList)


@dataclass(frozen=True, kw_only=True)
class Method:
    precision: Precision
    optimizer: str = "sgd"
    checkpointing: bool = False
    compiled: bool = False
    accumulation: int = 1


class WithLoss(nn.Module):
    """One module from a batch to its loss, for whatever compiles or distributes it to wrap."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.network, self._criterion, self._loss = task.network, task.criterion, task.loss

    def forward(self, inputs: Tensor, labels: Any) -> Tensor:
        if self._loss:
            return self._loss(self.network, inputs, labels)
        assert self._criterion is not None
        return self._criterion(self.network(inputs), labels)


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost repeated parts: a ResNet's bottlenecks, or a transformer's layers."""
    for child in module.children():
        is_a_stage = type(child) in _CONTAINERS and any(map(_is_composite, child.children()))
        is_listed = isinstance(module, _CONTAINERS) and not isinstance(child, nn.ModuleList)
        if is_listed and _is_composite(child) and not is_a_stage:
            yield child
        else:
            yield from blocks_of(child)


def _is_composite(module: nn.Module) -> bool:
    return next(module.children(), None) is not None and next(module.parameters(), None) is not None


def layout_for(task: Task, device: Device) -> torch.memory_format:
    """Channels-last suits tensor cores, which strict fp32 does not use."""
    if device.is_cpu or task.gpu_layout == torch.preserve_format:
        return torch.preserve_format
    return torch.contiguous_format if device.is_strict_fp32 else task.gpu_layout


def host_batch(task: Task, device: Device, size: int) -> Batch:
    """It is made outside the allocator's cap, and is in unified memory twice as it is copied."""
    if device.cap_bytes and size > 1:
        tensors = filter(torch.is_tensor, tree_leaves(task.make_batch(1)))
        if 2 * size * sum(tensor.nbytes for tensor in tensors) > device.cap_bytes:
            raise torch.OutOfMemoryError(f"a batch of {size} does not fit beside its copy")
    return task.make_batch(size)


def device_batch(task: Task, device: Device, size: int) -> Batch:
    inputs, labels = device.receive(host_batch(task, device, size))
    return inputs.to(memory_format=layout_for(task, device)), labels


def make_optimizer(module: nn.Module, name: str) -> torch.optim.Optimizer:
    if name == "adamw":
        is_on_a_gpu = all(weights.is_cuda for weights in module.parameters())
        return torch.optim.AdamW(module.parameters(), lr=1e-4, fused=is_on_a_gpu or None)
    return torch.optim.SGD(module.parameters(), lr=0.01, momentum=0.9)


def _autocast(device: Device, precision: Precision) -> AbstractContextManager[object]:
    dtype = DTYPES[precision]
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.kind, dtype)


class TrainingStep:
    def __init__(
        self,
        task: Task,
        device: Device,
        method: Method,
        wrap: Callable[[nn.Module], nn.Module] = lambda module: module,
        *,
        is_sharded: bool = False,
    ) -> None:
        """`wrap` distributes the module among ranks. If it shards, it also moves each part."""
        self._device, self._method, self._layout = device, method, layout_for(task, device)
        task.network.train()
        if not is_sharded:  # the whole of it may not fit
            task.network.to(device.target, memory_format=self._layout)  # type: ignore[call-overload]
        if method.checkpointing:
            _recompute_blocks(task.network)
        self.module = wrap(WithLoss(task))
        self.optimizer = make_optimizer(self.module, method.optimizer)
        self._forward = torch.compile(self.module) if method.compiled else self.module
        self._scaler = torch.GradScaler(device.kind, enabled=method.precision == "fp16")
        self._calls = 0

    def __call__(self, batch: Batch) -> Tensor:
        """Starts on one batch, and returns once the one before it has finished."""
        inputs, labels = batch
        self._calls += 1
        accumulation = self._method.accumulation
        is_last = self._calls % accumulation == 0
        with nullcontext() if is_last else getattr(self.module, "no_sync", nullcontext)():
            with _autocast(self._device, self._method.precision):
                loss: Tensor = self._forward(inputs.to(memory_format=self._layout), labels)
            share = loss / accumulation if accumulation > 1 else loss
            torch.autograd.backward(self._scaler.scale(share))
        if is_last:
            self._scaler.step(self.optimizer)
            self._scaler.update()
            self.optimizer.zero_grad()
        self._device.wait_for_previous_step()
        return loss.detach()


def _recompute_blocks(network: nn.Module) -> None:
    if not (blocks := list(blocks_of(network))):
        raise UnsupportedError("it has no repeated blocks to checkpoint.")
    for block in blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)
