"""A training step on batches that are already on the device."""

from msgspec.structs import replace

from iopath_bench.bench.messages import CaseDone, RunCase
from iopath_bench.bench.record.models import TrainCase
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.bench.worker.profiling import sample_flops, trace
from iopath_bench.bench.worker.ranks import join_ranks, own_rank
from iopath_bench.bench.worker.strategies import distribute
from iopath_bench.models.tasks.contract import Task
from iopath_bench.process.channel import Channel


def run(case: TrainCase, job: RunCase, channel: Channel) -> TrainCase:
    assert case.batch_size is not None
    is_distributed = case.mode == "distributed"
    device = work.open_device(case, job, own_rank() if is_distributed else 0)
    ranks = join_ranks(device, channel) if is_distributed else None
    meter = Meter(job, channel, ranks.agree if ranks else float)
    task = work.build(case, channel)
    flops = sample_flops(task, device) if isinstance(task, Task) else None
    device.release_memory()
    if ranks:
        training = distribute("ddp", case, work.require_network(task), ranks, case.batch_size).work
    else:
        training = work.training_work(case, task, device)
    meter.warm_up(training.step, job.settings.train_warm_up_steps, case.accumulation)
    trials = meter.repeats(training.step, training.samples, case.accumulation)
    training.require_finite()
    case = meter.timed(case, trials, device_name=device.name, **device.peak_memory())
    assert case.samples_per_s is not None
    case = replace(
        case,
        step_s=training.samples * case.accumulation / case.samples_per_s,
        first_step_s=meter.first_step_s,
        sample_flops=flops,
    )
    if job.trace is None:
        return case
    channel.send(CaseDone(case))  # a profiler's crash must not cost the timing
    channel.progress("tracing")
    path = job.trace if channel.ranks.local_rank == 0 else None
    return replace(case, trace=job.trace, kernels=trace(training.step, device, path))
