"""What the benchmarks must know before their cases can be listed."""

from importlib.util import find_spec

from iopath_bench.bench.messages import Hardware, Survey
from iopath_bench.core.errors import unknown_name
from iopath_bench.models.catalog import all_models
from iopath_bench.models.frameworks import load_framework
from iopath_bench.process.channel import Channel


def survey(job: Survey, channel: Channel) -> None:
    channel.progress(f"asking {job.framework} for its devices")
    framework = load_framework(job.framework)
    if job.framework == "tensorflow":
        channel.send(Hardware(device="cuda" if framework.has_gpu() else "cpu", device_count=1))
        return
    import torch

    from iopath_bench.models.device import Device, find_accelerator

    device = Device(find_accelerator() or "cpu")
    found = Hardware(
        device=device.kind,
        device_count=torch.accelerator.device_count(),
        mixed_precision=device.mixed_precision,
        models={name: _in_a_library(name) for name in job.models},
    )
    channel.send(found)


def _in_a_library(name: str) -> str:
    """As `find_model` takes it: with its library, and with its own input size."""
    from iopath_bench.models.tasks.classify import torchvision_names

    library, _, bare = name.rpartition(":")
    known = [] if library == "timm" else torchvision_names()
    if bare in known:
        return f"torchvision:{bare}" + "@299" * (bare == "inception_v3")
    if library != "torchvision" and find_spec("timm"):
        import timm

        if timm.is_model(bare):
            settings = timm.get_pretrained_cfg(bare)
            return f"timm:{bare}" + (f"@{settings.input_size[-1]}" if settings else "")
        known += timm.list_models()
    raise unknown_name("model", bare, [*all_models(), *known])
