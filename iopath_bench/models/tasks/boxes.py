"""Made-up objects for the detectors."""

import torch
from torch import Tensor

OBJECTS_IN_AN_IMAGE = 7  # COCO's mean


def random_boxes(count: int) -> Tensor:
    """Each as its centre, width and height, in shares of the image."""
    return torch.cat([0.25 + 0.5 * torch.rand(count, 2), 0.05 + 0.4 * torch.rand(count, 2)], dim=1)
