"""The user's own model, from FILE.py:FUNCTION."""

import torch
from torch import nn

from iopath_bench.core.errors import InputError
from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks import Batch, Task, cross_entropy
from iopath_bench.models.user_code import blamed_on, load_function

_CONTRACT = (
    "it must return a torch.nn.Module, a function from a batch size to (inputs, labels), and, "
    "unless it is cross-entropy, a loss of the output and the labels."
)


def build(model: Model) -> Task:
    path, _, function = model.builders["torch"].rpartition(":")
    with blamed_on(path):
        built = load_function(path, function)()
    is_valid = isinstance(built, tuple) and len(built) in (2, 3) and all(map(callable, built))
    if not (is_valid and isinstance(built[0], nn.Module)):
        raise InputError(f"{function}() returned {type(built).__name__}.", _CONTRACT)

    def make_batch(size: int) -> Batch:
        with blamed_on(path):
            inputs, labels = built[1](size)
        if not torch.is_tensor(inputs):
            raise InputError(f"its inputs are {type(inputs).__name__}, not a tensor.", _CONTRACT)
        return inputs, labels

    return Task(network=built[0], make_batch=make_batch, criterion=(*built[2:], cross_entropy)[0])
