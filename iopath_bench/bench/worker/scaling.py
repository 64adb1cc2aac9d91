"""One rank's part in a scaling case, and in the recovery from a killed rank."""

import gc
import os
import signal
import time
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import nn

from iopath_bench.bench.messages import Measured, RunCase
from iopath_bench.bench.record.models import ScalingCase
from iopath_bench.bench.worker.meter import Work
from iopath_bench.bench.worker.session import Ranks, Session
from iopath_bench.bench.worker.strategies import Distributed, distribute, laid_out_for
from iopath_bench.core.errors import MeasurementError
from iopath_bench.models.training import layout_for
from iopath_bench.process.channel import Channel

_KILLED_AT = "killed-at"
_UNTIL_IT_IS_ENDED_S = 3600


def run(case: ScalingCase, job: RunCase, channel: Channel) -> ScalingCase:
    assert case.batch_size is not None
    session = Session(job, channel, is_a_rank=True)
    each = case.batch_size // (case.ranks if case.scaling == "strong" else 1)
    alone = None
    if case.ranks > 1 and not job.is_recovering:
        alone = _rate_alone(case, session, each)
        gc.collect()
        session.device.release_memory()
    shared = distribute(case.strategy, session, task := session.build(), each)
    if job.is_recovering:
        return _recover(case, shared, session.ranks, Path(job.checkpoints or ""))
    case = session.with_device(session.time_training(case, shared.work))
    layout = layout_for(laid_out_for(case.strategy, task), session.device)
    case = replace(
        case,
        backend=session.ranks.backend,
        is_channels_last=layout in (torch.channels_last, torch.channels_last_3d),
        communication_fraction=alone and max(0.0, 1 - (case.samples_per_s or 0) / alone),
    )
    if job.checkpoints:
        _save_and_kill_a_rank(case, shared, session, Path(job.checkpoints))
    return case


def _rate_alone(case: ScalingCase, session: Session, each: int) -> float | None:
    """They keep in step, as they would have to. `None` for a model that no one rank can hold."""
    try:
        own = session.training(laid_out_for(case.strategy, session.build()), each)
        for _ in range(2):
            own.step()
        fits = True
    except torch.OutOfMemoryError:
        fits = False
    if not session.ranks.all_true(fits):
        return None

    def step() -> None:
        own.step()
        session.ranks.barrier()

    session.warm_up(work := Work(step, each * case.ranks), session.settings.train_warm_up_steps)
    return session.window(work, "timing each rank alone").samples_per_s


def _fingerprint(module: nn.Module) -> float:
    shards = (getattr(one, "to_local", one.detach)() for one in module.parameters())
    return sum(float(shard.detach().double().abs().sum()) for shard in shards)


def _save_and_kill_a_rank(
    case: ScalingCase, shared: Distributed, session: Session, folder: Path
) -> None:
    ranks, channel = session.ranks, session.channel
    channel.send(Measured(case))  # a full disk must not cost the timing
    channel.progress("saving a checkpoint")
    session.device.synchronize()
    began_s = time.monotonic()
    shared.save(str(folder))
    ranks.barrier()
    channel.send(Measured(replace(case, checkpoint_s=time.monotonic() - began_s)))
    (folder / f"{ranks.rank}.sum").write_text(str(_fingerprint(shared.module)))
    ranks.barrier()
    if ranks.rank == ranks.count - 1:
        (folder / _KILLED_AT).write_text(str(time.monotonic()))
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(_UNTIL_IT_IS_ENDED_S)  # by torchrun, once it has noticed


def _recover(case: ScalingCase, shared: Distributed, ranks: Ranks, folder: Path) -> ScalingCase:
    shared.load(str(folder))
    saved = (folder / f"{ranks.rank}.sum").read_text()
    if not ranks.all_true(_fingerprint(shared.module) == float(saved)):
        raise MeasurementError("the weights that were loaded are not those that were saved.")
    shared.work.require_finite()
    ranks.barrier()
    killed_at_s = float((folder / _KILLED_AT).read_text())
    return replace(case, recovery_s=time.monotonic() - killed_at_s)
