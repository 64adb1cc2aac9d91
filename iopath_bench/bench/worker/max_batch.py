"""Tries batch sizes with real optimiser steps: one alone, or a whole search."""

import gc
import resource

import psutil
import torch
from msgspec.structs import replace

from iopath_bench.bench.bisection import largest
from iopath_bench.bench.messages import BatchTried, RunCase
from iopath_bench.bench.record.models import MaxBatchCase
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.core.errors import IopathError
from iopath_bench.models.allocator_cap import usable_bytes
from iopath_bench.models.device import Device
from iopath_bench.models.tasks.contract import Task
from iopath_bench.models.training import TrainingStep
from iopath_bench.models.unified_memory import spare_bytes
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain
from iopath_bench.process.malloc import release_freed_memory

_STEPS = 2  # the optimiser's own state exists only from the second


def run(case: MaxBatchCase, job: RunCase, channel: Channel) -> MaxBatchCase:
    """With a batch size, it tries only that."""
    device = work.open_device(case, job)
    Meter(job, channel)
    torch.backends.cudnn.benchmark = False  # tuning takes what memory is free, and minutes
    cap_bytes = case.memory_cap_bytes and min(case.memory_cap_bytes, spare_bytes())
    resting_bytes = _cap_memory(cap_bytes) if cap_bytes else 0
    task = work.require_network(work.build(case, channel))
    train = TrainingStep(task, device, work.method_of(case))

    def fits(size: int) -> bool:
        channel.progress(f"trying batch {size}")
        obstacle = _obstacle(train, task, device, size, _STEPS * case.accumulation)
        peak_bytes = (device.peak_memory()["peak_memory_bytes"] or 0) - resting_bytes
        train.optimizer.zero_grad()
        gc.collect()
        device.release_memory()
        channel.send(BatchTried(size, obstacle, peak_bytes))
        return obstacle is None

    if case.batch_size:
        fits(case.batch_size)
    else:
        largest(fits, start=2, stride=2, most=job.settings.most_batch)
    memory_bytes = cap_bytes or usable_bytes(device)
    return replace(case, device_name=device.name, memory_bytes=memory_bytes)


def _obstacle(train: TrainingStep, task: Task, device: Device, size: int, steps: int) -> str | None:
    try:
        batch = work.resident_batch(task, device, size)
        for _ in range(steps):
            train(batch)
        device.synchronize()
    except IopathError:
        raise
    except (RuntimeError, MemoryError) as error:  # a kernel's index can overflow first
        return explain(error).message
    return None


def _cap_memory(cap_bytes: int) -> int:
    """Beyond what the framework and its threads hold at rest, which it returns."""
    release_freed_memory()  # or a failed try would count against the next
    warm = torch.nn.Conv2d(8, 8, 3)
    torch.autograd.backward(warm(torch.ones(8, 8, 64, 64)).sum())
    torch.optim.SGD(warm.parameters()).step()  # it imports much on its first use
    at_rest = psutil.Process().memory_info()
    limit = at_rest.data + cap_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    return int(at_rest.rss)
