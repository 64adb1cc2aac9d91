"""The ways to share one model's training among ranks."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from iopath_bench.bench.record.models import Strategy
from iopath_bench.bench.worker.meter import Work
from iopath_bench.bench.worker.session import Session
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.tasks import Task
from iopath_bench.models.training import (
    TrainingStep,
    WithLoss,
    blocks_of,
    device_batch,
    host_batch,
    make_optimizer,
)

_ZERO_STAGE = 2


@dataclass(frozen=True)
class Distributed:
    work: Work
    """Its samples are all the ranks'."""
    module: nn.Module
    save: Callable[[str], object]
    """Into a folder, as `load` is from one."""
    load: Callable[[str], object]


def laid_out_for(strategy: Strategy, task: Task) -> Task:
    """Sharding, and sending from stage to stage, take only contiguous tensors."""
    return task if strategy == "ddp" else replace(task, gpu_layout=torch.preserve_format)


def distribute(strategy: Strategy, session: Session, task: Task, batch_each: int) -> Distributed:
    return _STRATEGIES[strategy](session, laid_out_for(strategy, task), batch_each)


def _data_parallel(
    session: Session, task: Task, batch_each: int, *, shards: bool = False, offloads: bool = False
) -> Distributed:
    device, count = session.device, session.ranks.count

    def shard(module: nn.Module) -> nn.Module:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import CPUOffloadPolicy, OffloadPolicy, fully_shard

        mesh = init_device_mesh(device.kind, (count,))
        policy = CPUOffloadPolicy(pin_memory=not device.is_cpu) if offloads else OffloadPolicy()
        for part in (*blocks_of(module), module):
            fully_shard(part, mesh=mesh, offload_policy=policy)
        return module

    ddp = partial(nn.parallel.DistributedDataParallel, gradient_as_bucket_view=True)
    train = TrainingStep(task, device, session.method, shard if shards else ddp, is_sharded=shards)
    batch = device_batch(task, device, batch_each)
    work = Work(lambda: train(batch), batch_each * count, session.method.accumulation)
    return _saved_by_each(work, train.module, train.optimizer, session.ranks.rank)


def _saved_by_each(
    work: Work, module: nn.Module, optimizer: torch.optim.Optimizer, rank: int
) -> Distributed:
    def save(folder: str) -> None:
        with open(os.path.join(folder, f"{rank}.pt"), "wb") as file:
            torch.save([module.state_dict(), optimizer.state_dict()], file)
            file.flush()
            os.fsync(file.fileno())

    def load(folder: str) -> None:
        weights, state = torch.load(os.path.join(folder, f"{rank}.pt"), weights_only=False)
        module.load_state_dict(weights)
        optimizer.load_state_dict(state)

    return Distributed(work, module, save, load)


def _pipeline(session: Session, task: Task, batch_each: int) -> Distributed:
    """Stages of as many blocks each, and one micro-batch for each rank."""
    from torch.distributed.pipelining import ScheduleGPipe, SplitPoint, pipeline

    device, ranks, blocks = session.device, session.ranks, list(blocks_of(task.network))
    if task.criterion is None or len(blocks) < ranks.count:
        raise UnsupportedError("a pipeline needs a block for each rank, and a separate loss.")
    names = {module: name for name, module in task.network.named_modules()}
    firsts = (blocks[len(blocks) * stage // ranks.count] for stage in range(1, ranks.count))
    cuts = {names[block]: SplitPoint.BEGINNING for block in firsts}
    task.network.to(device.target).train()
    inputs, labels = device.receive(host_batch(task, device, batch_each * ranks.count))
    stages = pipeline(task.network, (inputs[:batch_each],), split_spec=cuts)
    stage = stages.build_stage(ranks.rank, device.target)
    schedule = ScheduleGPipe(stage, ranks.count, task.criterion)
    optimizer = make_optimizer(stage.submod, session.model.optimizer)

    def step() -> Tensor:
        losses: list[Tensor] = []
        targets = {"target": labels, "losses": losses} if stage.is_last else {}
        schedule.step(*[inputs] * (ranks.rank == 0), **targets)
        optimizer.step()
        optimizer.zero_grad()
        device.wait_for_previous_step()
        return losses[-1].detach() if losses else torch.zeros(())

    return _saved_by_each(Work(step, len(inputs)), stage.submod, optimizer, ranks.rank)


def _zero(session: Session, task: Task, batch_each: int) -> Distributed:
    device, precision = session.device, session.method.precision
    if device.is_cpu:
        os.environ["DS_ACCELERATOR"] = "cpu"
    import deepspeed

    task.network.to(device.target).train()
    module = WithLoss(task)
    settings: dict[str, Any] = {
        "train_micro_batch_size_per_gpu": batch_each,
        "zero_optimization": {"stage": _ZERO_STAGE},
        "zero_allow_untested_optimizer": True,
    }
    if precision in ("fp16", "bf16"):
        dtype = "float16" if precision == "fp16" else "bfloat16"
        settings["torch_autocast"] = {"enabled": True, "dtype": dtype}
    optimizer = make_optimizer(module, session.model.optimizer)
    engine, *_ = deepspeed.initialize(model=module, optimizer=optimizer, config=settings)
    batch = device_batch(task, device, batch_each)

    def step() -> Tensor:
        loss: Tensor = engine(*batch)
        engine.backward(loss)
        engine.step()
        device.wait_for_previous_step()
        return loss.detach()

    work = Work(step, batch_each * session.ranks.count)
    return Distributed(work, module, engine.save_checkpoint, engine.load_checkpoint)


_STRATEGIES: dict[Strategy, Callable[[Session, Task, int], Distributed]] = {
    "ddp": _data_parallel,
    "fsdp": partial(_data_parallel, shards=True),
    "fsdp-offload": partial(_data_parallel, shards=True, offloads=True),
    "pipeline": _pipeline,
    "zero": _zero,
}
