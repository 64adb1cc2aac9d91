"""Pre-training an encoder on masked words, and on whether one sentence follows another."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForMaskedLM, AutoModelForPreTraining

from iopath_bench.data.reference.torch_tokens import MASK_TOKEN, MASKED_FRACTION, NOT_PREDICTED
from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import Batch, Task

_USUAL_POSITIONS = 512


def build(model: Model) -> Task:
    options: dict[str, Any] = dict(model.options)
    has_next_sentence = options.pop("next_sentence", False)
    config = AutoConfig.for_model(
        model.builders["torch"],
        vocab_size=model.class_count,
        max_position_embeddings=max(model.input_size, _USUAL_POSITIONS),
        **options,
    )

    def make_batch(size: int) -> Batch:
        ids = torch.randint(model.class_count, (size, model.input_size))
        is_masked = torch.rand(ids.shape) < MASKED_FRACTION
        is_masked[:, 0] = True  # with none masked, the loss would be 0 / 0
        return ids.masked_fill(is_masked, MASK_TOKEN), ids.masked_fill(~is_masked, NOT_PREDICTED)

    def loss(network: nn.Module, ids: Tensor, labels: Tensor) -> Tensor:
        # Random text has no true order of sentences, and any label costs the same.
        order = {"next_sentence_label": ids[:, -1] % 2} if has_next_sentence else {}
        value: Tensor = network(ids, labels=labels, **order).loss
        return value

    head = AutoModelForPreTraining if has_next_sentence else AutoModelForMaskedLM
    return Task(network=head.from_config(config), make_batch=make_batch, loss=loss)
