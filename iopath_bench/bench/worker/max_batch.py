"""Tries batch sizes with real optimiser steps: one alone, or a whole search."""

import gc
import resource

import psutil
import torch
from msgspec.structs import replace

from iopath_bench.bench.bisection import largest
from iopath_bench.bench.messages import Measured, RunCase
from iopath_bench.bench.record.models import MaxBatchCase
from iopath_bench.bench.worker.session import Session
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task
from iopath_bench.models.training import TrainingStep, device_batch
from iopath_bench.models.unified_memory import spare_bytes
from iopath_bench.process.channel import Channel
from iopath_bench.process.failures import explain
from iopath_bench.process.malloc import release_freed_memory

_STEPS = 2  # the optimiser's own state exists only from the second


def run(case: MaxBatchCase, job: RunCase, channel: Channel) -> MaxBatchCase:
    device = (session := Session(job, channel)).device
    torch.backends.cudnn.benchmark = False  # tuning takes what memory is free, and minutes
    cap_bytes = case.memory_cap_bytes and min(case.memory_cap_bytes, spare_bytes())
    resting_bytes = _cap_memory(cap_bytes) if cap_bytes else 0
    case = replace(case, device_name=device.name, memory_bytes=cap_bytes or device.memory_bytes)
    train = TrainingStep(task := session.build(), device, session.method)

    def fits(size: int) -> bool:
        nonlocal case
        channel.progress(f"trying batch {size}")
        if failure := _failure(train, task, device, size, _STEPS * case.accumulation):
            case = replace(case, limited_by=failure)
        else:
            peak_bytes = (device.peak_memory()["peak_memory_bytes"] or 0) - resting_bytes
            case = replace(case, largest_batch=size, peak_memory_bytes=peak_bytes)
        train.optimizer.zero_grad()
        gc.collect()
        device.release_memory()
        channel.send(Measured(case))  # the next try may kill this worker
        return failure is None

    if job.only_batch:
        fits(job.only_batch)
    else:
        largest(fits, start=2, stride=2, limit=job.settings.max_batch_size)
    return case


def _failure(train: TrainingStep, task: Task, device: Device, size: int, steps: int) -> str | None:
    try:
        batch = device_batch(task, device, size)
        for _ in range(steps):
            train(batch)
        device.synchronize()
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
