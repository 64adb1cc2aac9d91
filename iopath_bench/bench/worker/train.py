"""A training step on a batch that is already on the device."""

from msgspec.structs import replace

from iopath_bench.bench.messages import RunCase
from iopath_bench.bench.record.models import TrainCase
from iopath_bench.bench.worker.meter import TRACED_STEPS, KernelCalls
from iopath_bench.bench.worker.profiling import profile_steps, sample_flops
from iopath_bench.bench.worker.session import Session
from iopath_bench.bench.worker.strategies import distribute
from iopath_bench.process.channel import Channel


def run(case: TrainCase, job: RunCase, channel: Channel) -> TrainCase:
    batch_size = case.batch_size or 1
    session = Session(job, channel, is_a_rank=case.mode == "distributed")
    if session.model.is_simulation:
        work = session.simulation(case)
    else:
        case = replace(case, sample_flops=sample_flops(task := session.build(), session.device))
        session.device.release_memory()
        if case.mode == "distributed":
            work = distribute("ddp", session, task, batch_size).work
        else:
            work = session.training(task, batch_size)
    case = session.with_device(session.time_training(case, work))

    def profile(path: str) -> KernelCalls:
        is_saved = channel.ranks.local_rank == 0
        return profile_steps(work.step, TRACED_STEPS, session.device, path if is_saved else None)[0]

    return session.traced(replace(case, first_step_s=session.first_step_s), profile)
