"""Detection transformers. They give each object once, and so need no NMS."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoConfig, AutoModelForObjectDetection

from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import OBJECTS_PER_IMAGE, Batch, Task, random_boxes

_KEPT_BOXES = 100


def build(model: Model) -> Task:
    def make_batch(size: int) -> Batch:
        labels = [
            {
                "class_labels": torch.randint(model.class_count, (OBJECTS_PER_IMAGE,)),
                "boxes": random_boxes(OBJECTS_PER_IMAGE),
            }
            for _ in range(size)
        ]
        return torch.rand(size, 3, model.input_size, model.input_size), labels

    def postprocess(output: Any) -> object:
        scores, places = output.logits.float().sigmoid().flatten(1).topk(_KEPT_BOXES)
        queries = (places // output.logits.shape[-1]).unsqueeze(-1).expand(-1, -1, 4)
        boxes = box_convert(output.pred_boxes.float().gather(1, queries), "cxcywh", "xyxy")
        return scores.cpu(), (model.input_size * boxes).cpu()

    options: dict[str, Any] = {"num_labels": model.class_count, **model.options}
    config = AutoConfig.for_model(model.builders["torch"], **options)
    return Task(
        network=AutoModelForObjectDetection.from_config(config),
        make_batch=make_batch,
        loss=_loss,
        postprocess=postprocess,
    )


def _loss(network: nn.Module, images: Tensor, labels: object) -> Tensor:
    value: Tensor = network(images, labels=labels).loss
    return value
