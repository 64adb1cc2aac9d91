"""Image classifiers, from torchvision or timm."""

import torch
from torch import nn

from iopath_bench.core.errors import unknown_name
from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import Batch, Task, cross_entropy

_WITH_AUXILIARY_OUTPUTS = ("googlenet", "inception_v3")


def build(model: Model) -> Task:
    def make_batch(size: int) -> Batch:
        images = torch.randn(size, 3, model.input_size, model.input_size)
        return images, torch.randint(model.class_count, (size,))

    library, _, name = model.builders["torch"].rpartition(":")
    return Task(
        network=(_from_timm if library == "timm" else _from_torchvision)(name, model),
        make_batch=make_batch,
        criterion=cross_entropy,
        gpu_layout=torch.channels_last,
    )


def torchvision_names() -> list[str]:
    import torchvision

    return list(torchvision.models.list_models(torchvision.models))


def _from_torchvision(name: str, model: Model) -> nn.Module:
    import torchvision

    if name not in torchvision_names():
        raise unknown_name("torchvision model", name, torchvision_names())
    options: dict[str, object] = {"num_classes": model.class_count}
    if name.startswith("vit_"):
        options["image_size"] = model.input_size
    if name in _WITH_AUXILIARY_OUTPUTS:
        options |= {"aux_logits": False, "init_weights": False}
    network: nn.Module = torchvision.models.get_model(name, **options)
    return network


def _from_timm(name: str, model: Model) -> nn.Module:
    import timm

    if not timm.is_model(name):
        raise unknown_name("timm model", name, timm.list_models())
    settings = timm.get_pretrained_cfg(name)
    size = {"img_size": model.input_size} if settings and settings.fixed_input_size else {}
    network: nn.Module = timm.create_model(name, num_classes=model.class_count, **size)
    return network
