"""A PyTorch worker's device, its fellow ranks, and its case's model."""

import os
import tempfile
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from msgspec.structs import replace

from iopath_bench.bench.messages import RunCase, RunOps, UsingGpu
from iopath_bench.bench.record.models import ModelCase, Training
from iopath_bench.bench.worker.meter import Meter, Work
from iopath_bench.models.catalog import find_model
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task, build_task, start_simulation
from iopath_bench.models.training import Method, TrainingStep, device_batch
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu

C = TypeVar("C", bound=ModelCase)


def open_device(kind: str, job: RunCase | RunOps, channel: Channel, is_a_rank: bool) -> Device:
    channel.ranks.local_rank = index = int(os.environ["RANK"]) if is_a_rank else 0
    device = Device(kind, index)
    device.cap_unified_memory()
    torch.manual_seed(job.settings.seed)
    torch.set_num_threads(job.threads)
    if not device.is_cpu:
        channel.send(UsingGpu(gpu.current_address()))
    return device


class Ranks:
    """One of torchrun's ranks, joined to the others."""

    def __init__(self, device: Device, channel: Channel) -> None:
        self.rank, self.count = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.backend = dist.Backend.default_device_backend_map[device.kind]
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all the ranks are on this node
        channel.progress("joining the other ranks")
        store = f"file://{os.path.join(tempfile.gettempdir(), 'ranks')}"
        dist.init_process_group(self.backend, store, rank=self.rank, world_size=self.count)
        # On the CPUs, so that these do not wait for a GPU's queue.
        self._hosts: Any = dist.new_group(backend="gloo")

    def broadcast(self, value: float) -> float:
        """Rank 0's."""
        shared = torch.tensor(value, dtype=torch.float64)
        dist.broadcast(shared, 0, self._hosts)
        return float(shared)

    def gather(self, value: float) -> list[float]:
        values = [torch.zeros((), dtype=torch.float64) for _ in range(self.count)]
        dist.all_gather(values, torch.tensor(value, dtype=torch.float64), self._hosts)
        return list(map(float, values))

    def all_true(self, value: bool) -> bool:
        shared = torch.tensor(int(value))
        dist.all_reduce(shared, dist.ReduceOp.MIN, self._hosts)
        return bool(shared)

    def barrier(self) -> None:
        self.all_true(True)


class Session(Meter):
    def __init__(self, job: RunCase, channel: Channel, *, is_a_rank: bool = False) -> None:
        case = job.case
        self.model = find_model(case.model, case.input_size)
        self.device = open_device(case.device, job, channel, is_a_rank)
        torch.backends.cudnn.benchmark = not self.device.is_cpu
        self.device.use("fp32" if case.precision == "int8" else case.precision)
        if is_a_rank:
            self.ranks = Ranks(self.device, channel)
        super().__init__(job, channel, self.ranks.broadcast if is_a_rank else float)
        self.method = Method(
            precision=case.precision,
            optimizer=self.model.optimizer,
            checkpointing=case.settings.get("mode") == "checkpointing",
            compiled=case.settings.get("compiled", False),
            accumulation=case.settings.get("accumulation", 1),
        )

    def build(self) -> Task:
        self.channel.progress(f"building {self.job.case.model}")
        return build_task(self.model)

    def training(self, task: Task, batch_size: int) -> Work:
        train = TrainingStep(task, self.device, self.method)
        batch = device_batch(task, self.device, batch_size)
        return Work(lambda: train(batch), batch_size, self.method.accumulation)

    def simulation(self, case: Training) -> Work:
        self.channel.progress(f"building {case.model}")
        target, batch_size = self.device.target, case.batch_size or 1
        simulation = start_simulation(self.model, target, batch_size, case.compiled)

        def step() -> torch.Tensor:
            value = simulation.step()
            self.device.wait_for_previous_step()
            return value

        return Work(step, simulation.samples)

    def with_device(self, case: C) -> C:
        return replace(case, device_name=self.device.name, **self.device.peak_memory())
