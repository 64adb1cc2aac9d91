"""One rank's part in a scaling case, and in the recovery from a killed rank."""

import gc
import json
import os
import signal
import time
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import nn

from iopath_bench.bench.messages import CaseDone, RunCase
from iopath_bench.bench.record.models import ScalingCase
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.bench.worker.ranks import Ranks, join_ranks, own_rank
from iopath_bench.bench.worker.strategies import Distributed, distribute, laid_out_for
from iopath_bench.core.errors import MeasurementError
from iopath_bench.models.training import TrainingStep, layout_for
from iopath_bench.process.channel import Channel

_KILLED_AT = "killed-at"
_UNTIL_IT_IS_ENDED_S = 3600


def run(case: ScalingCase, job: RunCase, channel: Channel) -> ScalingCase:
    assert case.batch_size is not None
    ranks = join_ranks(work.open_device(case, job, own_rank()), channel)
    each = case.batch_size // (ranks.count if case.scaling == "strong" else 1)
    meter = Meter(job, channel, ranks.agree)
    alone = None
    if ranks.count > 1 and not job.is_recovering:
        alone = _rate_alone(case, job, channel, ranks, each)
        gc.collect()
        ranks.device.release_memory()
    task = work.require_network(work.build(case, channel))
    shared = distribute(case.strategy, case, task, ranks, each)
    if job.is_recovering:
        return _recover(case, shared, ranks, Path(job.checkpoints or ""))
    meter.warm_up(shared.work.step, job.settings.train_warm_up_steps)
    trials = meter.repeats(shared.work.step, shared.work.samples)
    shared.work.require_finite()
    case = meter.timed(case, trials, device_name=ranks.device.name, **ranks.device.peak_memory())
    assert case.samples_per_s is not None
    case = replace(
        case,
        backend=ranks.backend,
        is_channels_last=layout_for(laid_out_for(case.strategy, task), ranks.device)
        in (torch.channels_last, torch.channels_last_3d),
        step_s=shared.work.samples / case.samples_per_s,
        communication_fraction=alone and max(0.0, 1 - case.samples_per_s / alone),
    )
    if job.checkpoints:
        _save_and_lose_a_rank(case, shared, ranks, Path(job.checkpoints), channel)
    return case


def _rate_alone(
    case: ScalingCase, job: RunCase, channel: Channel, ranks: Ranks, each: int
) -> float | None:
    """They keep in step, as they would have to. `None` for a model that no one rank can hold."""
    meter = Meter(job, channel, ranks.agree)
    try:
        task = laid_out_for(case.strategy, work.require_network(work.build(case, channel)))
        train = TrainingStep(task, ranks.device, work.method_of(case))
        batch = work.resident_batch(task, ranks.device, each)
        for _ in range(2):
            train(batch)
        fits = True
    except torch.OutOfMemoryError:
        fits = False
    if not ranks.all_say(fits):
        return None

    def step() -> None:
        train(batch)
        ranks.all_say(True)

    meter.warm_up(step, job.settings.train_warm_up_steps)
    return meter.window(step, each * ranks.count, "timing each rank alone").samples_per_s


def _fingerprint(module: nn.Module) -> float:
    shards = (getattr(one, "to_local", one.detach)() for one in module.parameters())
    return sum(float(shard.detach().double().abs().sum()) for shard in shards)


def _save_and_lose_a_rank(
    case: ScalingCase, shared: Distributed, ranks: Ranks, folder: Path, channel: Channel
) -> None:
    channel.send(CaseDone(case))  # a full disk must not cost the timing
    channel.progress("saving a checkpoint")
    ranks.device.synchronize()
    began_s = time.monotonic()
    shared.save(str(folder))
    ranks.all_say(True)
    channel.send(CaseDone(replace(case, checkpoint_s=time.monotonic() - began_s)))
    (folder / f"{ranks.rank}.json").write_text(json.dumps(_fingerprint(shared.module)))
    ranks.all_say(True)
    if ranks.rank == ranks.count - 1:
        (folder / _KILLED_AT).write_text(json.dumps(time.monotonic()))
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(_UNTIL_IT_IS_ENDED_S)  # by torchrun, once it has noticed


def _recover(case: ScalingCase, shared: Distributed, ranks: Ranks, folder: Path) -> ScalingCase:
    shared.load(str(folder))
    saved = json.loads((folder / f"{ranks.rank}.json").read_text())
    if not ranks.all_say(_fingerprint(shared.module) == saved):
        raise MeasurementError("the weights that were loaded are not those that were saved.")
    shared.work.require_finite()
    ranks.all_say(True)
    killed_at_s = json.loads((folder / _KILLED_AT).read_text())
    return replace(case, recovery_s=time.monotonic() - killed_at_s)
