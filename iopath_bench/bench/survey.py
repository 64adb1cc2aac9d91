"""Asks a worker which device the benchmarks will run on."""

from iopath_bench.bench.matrix import Hardware
from iopath_bench.bench.messages import Survey, Surveyed
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.data.record import Framework
from iopath_bench.process.worker import run_worker
from iopath_bench.system.installed import require_framework
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.run import Run


def survey(
    run: Run, settings: BenchSettings, framework: Framework, models: list[str]
) -> tuple[Hardware, dict[str, str]]:
    """Also each of `models`, as found in torchvision or timm."""
    machine = run.record.machine
    assert machine is not None
    require_framework(framework)
    found = Surveyed(accelerator=None, device_count=0, has_bf16=True, models={})
    if settings.device == "auto" or models:
        job = Survey(framework=framework, models=models)
        (answer,) = run_worker(
            job, stall_timeout_s=settings.stall_timeout_s, on_progress=run.progress
        )
        assert isinstance(answer, Surveyed)
        found = answer
    device = found.accelerator if settings.device == "auto" else None
    if settings.device == "auto" and has_gpu(machine) and not device:
        raise MeasurementError(
            f"this machine has a GPU, but {framework} cannot use it.",
            "check that its build suits the driver, or pass --device cpu.",
        )
    if settings.lock_clocks_hz and not (device and machine.gpus):
        raise InputError("--lock-clocks needs an NVIDIA GPU, and this run uses none.")
    has_bf16 = found.has_bf16 or device is None
    return Hardware(
        device=device or "cpu", device_count=found.device_count, has_bf16=has_bf16
    ), found.models
