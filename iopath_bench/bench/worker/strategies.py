"""The ways to share one model's training among ranks."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from iopath_bench.bench.record.models import ModelCase, Strategy
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.ranks import Ranks
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.allocator_cap import sized_batch
from iopath_bench.models.tasks.contract import Task
from iopath_bench.models.training import TrainingStep, WithLoss, blocks_of, make_optimizer

_ZERO_STAGE = 2


@dataclass(frozen=True)
class Distributed:
    work: work.Work
    """Its samples are all the ranks'."""
    module: nn.Module
    save: Callable[[str], object]
    """Into a folder, as `load` is from one."""
    load: Callable[[str], object]


def laid_out_for(strategy: Strategy, task: Task) -> Task:
    """Sharding, and sending from stage to stage, take only contiguous tensors."""
    return task if strategy == "ddp" else replace(task, gpu_layout=torch.preserve_format)


def distribute(
    strategy: Strategy, case: ModelCase, task: Task, ranks: Ranks, batch_each: int
) -> Distributed:
    task = laid_out_for(strategy, task)
    if strategy == "pipeline":
        return _pipeline(case, task, ranks, batch_each)
    if strategy == "zero":
        return _zero(case, task, ranks, batch_each)
    offloads = strategy == "fsdp-offload"
    spread = _replicate if strategy == "ddp" else partial(_shard, ranks=ranks, offloads=offloads)
    train = TrainingStep(
        task, ranks.device, work.method_of(case), spread, is_sharded=strategy != "ddp"
    )
    batch = work.resident_batch(task, ranks.device, batch_each)
    return _saved_by_each(
        work.Work(lambda: train(batch), batch_each * ranks.count),
        train.module,
        train.optimizer,
        ranks,
    )


def _replicate(module: nn.Module) -> nn.Module:
    return nn.parallel.DistributedDataParallel(module, gradient_as_bucket_view=True)


def _shard(module: nn.Module, *, ranks: Ranks, offloads: bool) -> nn.Module:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import CPUOffloadPolicy, OffloadPolicy, fully_shard

    mesh = init_device_mesh(ranks.device.kind, (ranks.count,))
    policy = CPUOffloadPolicy(pin_memory=not ranks.device.is_cpu) if offloads else OffloadPolicy()
    for part in (*blocks_of(module), module):
        fully_shard(part, mesh=mesh, offload_policy=policy)
    return module


def _saved_by_each(
    training: work.Work, module: nn.Module, optimizer: torch.optim.Optimizer, ranks: Ranks
) -> Distributed:
    def save(folder: str) -> None:
        with open(os.path.join(folder, f"{ranks.rank}.pt"), "wb") as file:
            torch.save([module.state_dict(), optimizer.state_dict()], file)
            file.flush()
            os.fsync(file.fileno())

    def load(folder: str) -> None:
        weights, state = torch.load(os.path.join(folder, f"{ranks.rank}.pt"), weights_only=False)
        module.load_state_dict(weights)
        optimizer.load_state_dict(state)

    return Distributed(training, module, save, load)


def _pipeline(case: ModelCase, task: Task, ranks: Ranks, batch_each: int) -> Distributed:
    """Stages of as many blocks each, and one micro-batch for each rank."""
    from torch.distributed.pipelining import ScheduleGPipe, SplitPoint, pipeline

    device, blocks = ranks.device, list(blocks_of(task.network))
    if task.criterion is None or len(blocks) < ranks.count:
        raise UnsupportedError("only a chain of blocks, with its loss apart, can be cut in stages.")
    names = {module: name for name, module in task.network.named_modules()}
    firsts = (blocks[len(blocks) * stage // ranks.count] for stage in range(1, ranks.count))
    cuts = {names[block]: SplitPoint.BEGINNING for block in firsts}
    task.network.to(device.target).train()
    inputs, labels = device.receive(sized_batch(task, device, batch_each * ranks.count))
    stages = pipeline(task.network, (inputs[:batch_each],), split_spec=cuts)
    stage = stages.build_stage(ranks.rank, device.target)
    schedule = ScheduleGPipe(stage, ranks.count, task.criterion)
    optimizer = make_optimizer(stage.submod, work.model_of(case).optimizer)

    def step() -> Tensor:
        losses: list[Tensor] = []
        schedule.step(
            *[inputs] * (ranks.rank == 0),
            **{"target": labels, "losses": losses} if stage.is_last else {},
        )
        optimizer.step()
        optimizer.zero_grad()
        device.wait_for_previous_step()
        return losses[-1].detach() if losses else torch.zeros(())

    return _saved_by_each(work.Work(step, len(inputs)), stage.submod, optimizer, ranks)


def _zero(case: ModelCase, task: Task, ranks: Ranks, batch_each: int) -> Distributed:
    device = ranks.device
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
    if case.precision in ("fp16", "bf16"):
        dtype = "float16" if case.precision == "fp16" else "bfloat16"
        settings["torch_autocast"] = {"enabled": True, "dtype": dtype}
    optimizer = make_optimizer(module, work.model_of(case).optimizer)
    engine, *_ = deepspeed.initialize(model=module, optimizer=optimizer, config=settings)
    batch = work.resident_batch(task, device, batch_each)

    def step() -> Tensor:
        loss: Tensor = engine(*batch)
        engine.backward(loss)
        engine.step()
        device.wait_for_previous_step()
        return loss.detach()

    training = work.Work(step, batch_each * ranks.count)
    return Distributed(training, module, engine.save_checkpoint, engine.load_checkpoint)
