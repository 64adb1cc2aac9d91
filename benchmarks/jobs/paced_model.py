"""A model whose every pass takes 50 ms, so that a benchmark of it lasts a known time."""

import time

import torch


def build():
    network = torch.nn.Linear(4, 2)
    network.register_forward_hook(lambda *_: time.sleep(0.05))
    return network, lambda size: (torch.ones(size, 4), torch.zeros(size, dtype=torch.long))
