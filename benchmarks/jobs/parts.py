"""What the jobs in this folder share. They are users' scripts, and know nothing of iopath."""

import argparse
import functools
import os
import struct
import time
from pathlib import Path
from types import SimpleNamespace

BATCH_SIZE = 20
FEATURES = 16


def read_options():
    parser = argparse.ArgumentParser()
    for name, default in {
        "workers": 2,
        "seconds": 5.0,
        "batches": 1000,  # in an epoch
        "step-ms": 100.0,
        "cpu-ms": 0.5,  # for a sample, as are the next two
        "sleep-ms": 0.0,
        "leak-kb": 0,
        "start-ms": 0.0,  # of a worker
        "slow-rank": -1,
        "reads-back": 0,  # times in a step
        "files": "",
        "gpu": "",
    }.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    for name in ("persistent", "evaluate", "save", "python-map"):
        parser.add_argument(f"--{name}", action="store_true")
    return parser.parse_args()


def burn(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        pass


class Samples:
    def __init__(self, options, count=None):
        self.options, self.kept = options, []
        self.count = count or options.batches * BATCH_SIZE
        self.files = sorted(Path(options.files).iterdir()) if options.files else []
        rank = int(os.environ.get("RANK", 0))
        self.sleep_ms = options.sleep_ms if options.slow_rank in (-1, rank) else 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        import torch

        if self.files:
            with open(self.files[index % len(self.files)], "rb") as file:
                # So that a small folder stands for a dataset that is larger than memory.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                file.read()
        burn(self.options.cpu_ms)
        time.sleep(self.sleep_ms / 1000)
        self.kept.append(b"x" * 1000 * self.options.leak_kb)
        return torch.randn(FEATURES)

    def start(self, _worker):
        time.sleep(self.options.start_ms / 1000)


def make_loader(options, count=None):
    from torch.utils.data import DataLoader

    samples = Samples(options, count)
    return DataLoader(
        samples,
        batch_size=BATCH_SIZE,
        shuffle=count is None,
        num_workers=options.workers,
        persistent_workers=options.persistent,
        worker_init_fn=samples.start,
    )


def loss_of(model, batch):
    """A batch is one tensor, since handing each over costs a small machine 1% of these steps."""
    return (model(batch) - batch[:, :2]).square().mean()


class AbsentGpu:
    """Queues work as a GPU does, and notes it in a file for `rigs.absent_nvml`."""

    def __init__(self, path):
        self.file = os.open(path, os.O_WRONLY)
        self.busy_s = self.busy_until = 0

    def launch(self, seconds):
        time.sleep(max(0, self.busy_until - time.monotonic() - 0.2))  # its queue is full
        self.busy_s += seconds
        self.busy_until = max(self.busy_until, time.monotonic()) + seconds
        os.pwrite(self.file, struct.pack("qdd", os.getpid(), self.busy_s, self.busy_until), 0)
        wait_s = max(0, self.busy_until - time.monotonic())
        return SimpleNamespace(item=functools.partial(time.sleep, wait_s))
