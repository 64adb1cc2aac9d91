"""Runs each named loop in a process of its own. They are forked, so torch is imported once."""

import gc
import gzip
import os
import queue
import sys
import threading
import time

import torch
import unruly
from torch.utils.data import DataLoader, IterableDataset


class Samples:
    def __init__(self, count, seconds=0):
        self.count, self.seconds = count, seconds

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return {"x": torch.zeros(4)}


def in_a_thread():
    def fill():
        for batch in DataLoader(Samples(10)):
            batches.put(batch)
        batches.put(None)

    batches = queue.Queue(4)
    threading.Thread(target=fill).start()
    while batches.get() is not None:
        pass
    with torch.no_grad():
        list(DataLoader(Samples(30)))


def saves_and_evaluates():
    state, weight = torch.randn(50_000), torch.ones(4, requires_grad=True)
    validation = DataLoader(Samples(8), num_workers=2, persistent_workers=True)
    for _ in range(3):
        for batch in DataLoader(Samples(8)):
            (batch["x"] * weight).sum().backward()
        with gzip.open("state.gz", "wb") as file:
            torch.save(state, file)
        list(validation)


def one_shard():
    class OneShard(IterableDataset):
        def __iter__(self):
            if torch.utils.data.get_worker_info().id == 0:
                yield from torch.zeros(40, 4)

    list(DataLoader(OneShard(), num_workers=2))


def stateful():
    # Its `__iter__` replaces DataLoader's: torchdata/stateful_dataloader/stateful_dataloader.py.
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader = StatefulDataLoader(
        Samples(10), num_workers=1, worker_init_fn=lambda _: time.sleep(0.1)
    )
    for _ in range(3):
        for _batch in loader:
            pass


def images():
    from iopath_bench.loaders import ImageLoader

    loader = ImageLoader(os.environ["IMAGES"], batch_size=8, workers=0, device="cpu")
    for _ in range(2):
        for _batch in loader:
            pass


def misbehaves():
    unruly.main()


def fetches_while_compiled():
    step = torch.compile(lambda batches: next(batches).sum(), backend="eager")
    batches = iter(DataLoader(torch.ones(9, 1)))
    print(sum(step(batches) for _ in range(9)).item())


def compiled_step():
    layer = torch.nn.Linear(4, 1)
    step = torch.compile(lambda batch: layer(batch["x"]).sum().backward(), backend="eager")
    for batch in DataLoader(Samples(9)):
        step(batch)


def hugging_face():
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x):
            return {"loss": super().forward(x).sum()}

    options = {"eval_strategy": "epoch", "save_strategy": "no", "per_device_train_batch_size": 1}
    arguments = TrainingArguments("out", use_cpu=True, **options)
    Trainer(
        Model(4, 1), arguments, train_dataset=Samples(8), eval_dataset=Samples(16, 0.01)
    ).train()


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.freeze()  # or each child would copy and collect all of torch as it exits
    gc.set_threshold(50_000)
    for name in sys.argv[1:]:
        if (pid := os.fork()) == 0:
            for descriptor in (1, 2):
                os.dup2(os.open(f"{name}.out", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
            sys.exit(globals()[name]())
        print(name, pid, os.waitpid(pid, 0)[1], flush=True)
