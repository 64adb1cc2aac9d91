"""A starved, seeded job with every phase. It ends with a loader's warning, and a loader's error."""

import threading
import time
import warnings

import numpy
import torch
from torch.utils.data import DataLoader


class Samples:
    def __len__(self):
        return 60

    def __getitem__(self, index):
        time.sleep(0.02)
        return torch.randn(4)


class Faulty:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return 1 // (1 - index)


torch.set_num_threads(1)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(4, 1))
for _ in range(2):
    for batch in DataLoader(Samples(), batch_size=4, shuffle=True, num_workers=1):
        model.zero_grad()
        (loss := model(batch).square().mean()).backward()
        for weight in model.parameters():  # torch.optim would take seconds to import the compiler
            weight.data -= 0.1 * weight.grad
        print(loss.item().hex())
    with torch.no_grad():
        list(DataLoader(range(3)))
    torch.save(model.state_dict(), "checkpoint.pt")
warnings.simplefilter("always")
for batch in DataLoader(Faulty(), pin_memory=True, num_workers=numpy.int64(0)):
    print(batch, threading.active_count())
