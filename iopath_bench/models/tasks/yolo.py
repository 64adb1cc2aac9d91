"""Ultralytics' YOLO, with its network calls off."""

import os
import tempfile
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert

from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import OBJECTS_PER_IMAGE, Batch, Task, random_boxes

_NMS_BOXES = 300
_MIN_SCORE, _MAX_OVERLAP = 0.25, 0.7  # Ultralytics' defaults


def build(model: Model) -> Task:
    def make_batch(size: int) -> Batch:
        count = size * OBJECTS_PER_IMAGE
        labels = {
            "batch_idx": torch.arange(count) // OBJECTS_PER_IMAGE,
            "cls": torch.randint(model.class_count, (count, 1)).float(),
            "bboxes": random_boxes(count),
        }
        return torch.rand(size, 3, model.input_size, model.input_size), labels

    return Task(
        network=_network(model),
        make_batch=make_batch,
        loss=_loss,
        gpu_layout=torch.channels_last,
        postprocess=_suppress,
        nms_boxes=_NMS_BOXES,
    )


def _network(model: Model) -> nn.Module:
    # Importing it would otherwise look hosts up, send analytics and install packages.
    os.environ.update(
        YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=tempfile.gettempdir()
    )
    threads = torch.get_num_threads()
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    torch.set_num_threads(threads)  # it asks OpenMP for one
    network: nn.Module = DetectionModel(
        model.builders["torch"], nc=model.class_count, verbose=False
    )
    network.args = get_cfg()
    return network


def _loss(network: nn.Module, images: Tensor, labels: dict[str, Tensor]) -> Tensor:
    parts: Tensor = network({"img": images, **labels})[0]
    return parts.sum()


def _suppress(output: Any) -> object:
    """Random weights find nothing, so a trained network's kind of boxes is put in their place."""
    predictions = output[0].float().transpose(1, 2)
    planted = _candidates(predictions.shape[2] - 4, predictions.device)[: predictions.shape[1]]
    predictions[:, : len(planted)] = planted
    kept = []
    for image in predictions:
        scores, classes = image[:, 4:].max(dim=1)
        likely = scores > _MIN_SCORE
        boxes = box_convert(image[likely, :4], "cxcywh", "xyxy")
        kept.append(boxes[batched_nms(boxes, scores[likely], classes[likely], _MAX_OVERLAP)].cpu())
    return kept


@cache
def _candidates(class_count: int, device: torch.device) -> Tensor:
    """About ten near-alike boxes for each object of a crowded scene."""
    objects = _NMS_BOXES // 10
    owners = torch.arange(_NMS_BOXES) % objects
    boxes = 640 * random_boxes(objects)[owners] * (1 + 0.02 * torch.randn(_NMS_BOXES, 4))
    classes = nn.functional.one_hot(torch.randint(class_count, (objects,))[owners], class_count)
    scores = classes * (0.3 + 0.7 * torch.rand(_NMS_BOXES, 1))
    return torch.cat([boxes, scores], dim=1).to(device)
