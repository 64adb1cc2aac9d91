"""Keeps PyTorch within the host's spare memory, where the GPU has none of its own."""

import torch
from torch.utils._pytree import tree_leaves

from iopath_bench.data.reference.contract import Batch
from iopath_bench.models.device import Device
from iopath_bench.models.tasks.contract import Task
from iopath_bench.models.unified_memory import spare_bytes

_caps_bytes: dict[Device, int] = {}


def cap_allocator(device: Device) -> None:
    """Past the cap, PyTorch raises its usual OutOfMemoryError."""
    if device.is_cpu:
        return
    backend = torch.get_device_module(device.kind)
    properties = backend.get_device_properties(device.target)
    if getattr(properties, "is_integrated", False):
        _caps_bytes[device] = cap_bytes = min(spare_bytes(), properties.total_memory)
        backend.set_per_process_memory_fraction(cap_bytes / properties.total_memory, device.target)


def usable_bytes(device: Device) -> int | None:
    return _caps_bytes.get(device, device.memory_bytes)


def sized_batch(task: Task, device: Device, size: int) -> Batch:
    """A batch is made on the host, outside the cap, and is in memory twice as it is copied."""
    if device in _caps_bytes and size > 1:
        tensors = filter(torch.is_tensor, tree_leaves(task.make_batch(1)))
        if 2 * size * sum(tensor.nbytes for tensor in tensors) > _caps_bytes[device]:
            raise torch.OutOfMemoryError(f"a batch of {size} does not fit beside its copy")
    return task.make_batch(size)
