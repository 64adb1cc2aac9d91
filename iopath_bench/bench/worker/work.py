"""Builds a case's model and batch, and the step that trains on them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from iopath_bench.bench.messages import RunCase
from iopath_bench.bench.record.models import ModelCase, Training
from iopath_bench.core.errors import MeasurementError, UnsupportedError
from iopath_bench.models.allocator_cap import cap_allocator, sized_batch
from iopath_bench.models.catalog import Model, find_model
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import build_task
from iopath_bench.models.tasks.contract import Simulation, Task
from iopath_bench.models.training import Method, TrainingStep, layout_for
from iopath_bench.process.channel import Channel


@dataclass(frozen=True)
class Work:
    step: Callable[[], Tensor]
    samples: int

    def require_finite(self) -> None:
        """Hardware runs faster on NaNs, so their rate would flatter it."""
        if not torch.isfinite(self.step()).all():
            raise MeasurementError("its loss is no longer finite, so its rate means nothing.")


def open_device(case: ModelCase, job: RunCase, index: int = 0) -> Device:
    device = Device(case.device, index)
    cap_allocator(device)
    torch.manual_seed(job.settings.seed)
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = not device.is_cpu
    device.use("fp32" if case.precision == "int8" else case.precision)
    return device


def model_of(case: ModelCase) -> Model:
    return find_model(case.model, case.input_size)


def build(case: ModelCase, channel: Channel) -> Task | Simulation:
    channel.progress(f"building {case.model}")
    return build_task(model_of(case))


def require_network(task: Task | Simulation) -> Task:
    if isinstance(task, Simulation):
        raise UnsupportedError("it makes its own data, and has only `train` and `soak` to time.")
    return task


def resident_batch(task: Task, device: Device, size: int) -> tuple[Tensor, object]:
    inputs, labels = device.receive(sized_batch(task, device, size))
    return inputs.to(memory_format=layout_for(task, device)), labels


def method_of(case: ModelCase) -> Method:
    optimizer = model_of(case).optimizer
    if not isinstance(case, Training):
        return Method(precision=case.precision, optimizer=optimizer)
    return Method(
        precision=case.precision,
        optimizer=optimizer,
        checkpointing=case.mode == "checkpointing",
        compiled=case.compiled,
        accumulation=case.accumulation,
    )


def training_work(case: Training, task: Task | Simulation, device: Device) -> Work:
    assert case.batch_size is not None
    if isinstance(task, Task):
        train = TrainingStep(task, device, method_of(case))
        batch = resident_batch(task, device, case.batch_size)
        return Work(lambda: train(batch), case.batch_size)
    stepper = task.start(device.target, case.batch_size, case.compiled)

    def step() -> Tensor:
        value = stepper.step()
        device.wait_for_previous_step()
        return value

    return Work(step, stepper.samples)
