"""Two ranks loop over an ImageLoader, and each saves the labels of its epochs to RANK.json.

ranks.py srun|lightning FOLDER

The first loader is never looked at. Rank 0 takes a batch from the second before each epoch.
"""

import json
import os
import sys
from pathlib import Path

import torch

from iopath_bench.loaders import ImageLoader

EPOCHS = 3


def build(folder):
    paths = sorted(Path(folder).rglob("*.jpg"))[:17]
    pairs = list(zip(paths, range(17), strict=True))
    return [ImageLoader(pairs, 4, size=8, device="cpu", workers=0) for _ in range(2)]


def plain(rank, folder, group=None):
    loaders = build(folder)  # before there is a group
    torch.manual_seed(rank)
    if group:
        torch.distributed.init_process_group("gloo", group, rank=rank, world_size=2)
    seen = [[[] for _ in loaders] for _ in range(EPOCHS)]
    for epoch in seen:
        if rank == 0:
            next(iter(loaders[1]))
        for loader, own in zip(loaders, epoch, strict=True):
            for _, labels in loader:
                own += labels.tolist()
                if group:
                    torch.distributed.barrier()  # this hangs if a rank is a batch short
    Path(f"{rank}.json").write_text(json.dumps(seen))


def with_lightning(folder):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, loaders):
            super().__init__()
            self.weight, self.loaders, self.seen = torch.nn.Parameter(torch.ones(1)), loaders, []

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def train_dataloader(self):
            return self.loaders

        def on_train_epoch_start(self):
            self.seen.append([[], []])
            if self.global_rank == 0:
                next(iter(self.loaders[1]))

        def training_step(self, batches, _):
            for own, (_, labels) in zip(self.seen[-1], batches, strict=True):
                own += labels.tolist()
            return self.weight.sum()

        def on_train_end(self):
            Path(f"{self.global_rank}.json").write_text(json.dumps(self.seen))

    loaders = build(folder)
    assert len(loaders[0]) == 5  # the same in every process, for a learning rate's schedule
    next(iter(loaders[1]))
    options = {"accelerator": "cpu", "devices": 2, "max_epochs": EPOCHS, "barebones": True}
    lightning.Trainer(strategy="ddp", **options).fit(Model(loaders))


if __name__ == "__main__":
    launcher, folder = sys.argv[1:]
    if launcher == "lightning":
        with_lightning(folder)
    else:
        plain(int(os.environ["SLURM_PROCID"]), folder)
