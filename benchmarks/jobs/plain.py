"""A plain PyTorch loop, alone or under torchrun. A sleep stands for the accelerator's time."""

import os
import time

import parts
import torch
from torch import nn


def step_on(gpu, options):
    """Half of the step is the host's. It overlaps the GPU's, unless a result is read back."""
    for _ in range(options.reads_back or 1):
        share_s = options.step_ms / 1000 / (options.reads_back or 1)
        time.sleep(share_s / 2)
        result = gpu.launch(share_s)
        if options.reads_back:
            result.item()


def main():
    options = parts.read_options()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(), nn.Linear(parts.FEATURES, 2))
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = parts.make_loader(options)
    gpu = parts.AbsentGpu(options.gpu) if options.gpu else None
    end = torch.tensor(time.monotonic() + options.seconds, dtype=torch.float64)
    while True:
        for batch in loader:
            loss = parts.loss_of(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step_on(gpu, options) if gpu else time.sleep(options.step_ms / 1000)
            print(loss.detach().numpy().tobytes().hex())
            is_over = end < time.monotonic()
            if "RANK" in os.environ:
                torch.distributed.broadcast(is_over, 0)
            if is_over:
                return
        if options.evaluate:
            with torch.no_grad():
                for batch in parts.make_loader(options, 2 * parts.BATCH_SIZE):
                    model(batch)
        if options.save:
            torch.save(torch.zeros(10_000_000), "checkpoint.pt")


if __name__ == "__main__":
    main()
