"""Models for `bench` that take milliseconds, some with a planted fault."""

import os
import time

import torch
from torch import nn

WIDTH, CLASSES = 128, 4
KEPT = []


def make_batch(size):
    return torch.randn(size, WIDTH), torch.randint(CLASSES, (size,))


def plain():
    blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(2))
    return nn.Sequential(*blocks, nn.Linear(WIDTH, CLASSES)), make_batch


def _with(action):
    network, _ = plain()

    def hook(_module, inputs):
        action(len(inputs[0]))

    network.register_forward_pre_hook(hook)
    return network, make_batch


def paced():
    """Each pass takes a known 50 ms."""
    return _with(lambda _: time.sleep(0.05))


def leaking():
    return _with(lambda _: KEPT.append(torch.ones(50_000)) or time.sleep(0.01))


def with_faults():
    """By batch size: 2 is sound, 3 runs out of memory, and 5 crashes."""
    faults = {3: lambda: torch.empty(2**46), 5: os.abort}
    return _with(lambda size: faults.get(size, bool)())


def hungry():
    """Each sample takes 20 MB."""
    return _with(lambda size: torch.ones(size, 5_000_000))


def in_4_gb_of_a_gpu():
    """Each sample grows to 34 million values, so few fit, however the memory is fragmented."""
    total_bytes = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(4e9 / total_bytes)
    layers = (nn.Linear(WIDTH, WIDTH), nn.Unflatten(1, (WIDTH, 1, 1)), nn.Upsample(512), nn.Tanh())
    pooling = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, CLASSES))
    return nn.Sequential(*layers, *pooling), make_batch


def convolving():
    layers = (nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, CLASSES, 6), nn.Flatten())
    return nn.Sequential(*layers), lambda size: (torch.randn(size, 3, 8, 8), make_batch(size)[1])


def diverging():
    return *plain(), lambda output, _labels: output.sum() / 0


def wrong():
    return plain()[0]
