"""Functions for --workload. They sleep in place of working, and most need no framework."""

import ctypes
import mmap
import os
import signal
import time
from pathlib import Path


class Loader:
    batch_size = 4

    def __init__(self, read=lambda _path: None, delay_s=0.02):
        self.read, self.delay_s = read, delay_s
        self.paths = sorted(Path("data").glob("*")) or [None] * 16

    def __len__(self):
        return len(self.paths) // self.batch_size

    def __iter__(self):
        for first in range(0, len(self.paths), self.batch_size):
            time.sleep(self.delay_s)
            yield {"inputs": list(map(self.read, self.paths[first : first + self.batch_size]))}


def step(batch):
    batch.pop("inputs")  # a replayed batch must be whole again
    time.sleep(0.001)


def files():
    def reading_step(batch):
        Path("label").read_bytes()
        step(batch)

    return Loader(Path.read_bytes), reading_step


class Endless(Loader):
    def __iter__(self):
        while True:
            yield from super().__iter__()


def endless():
    """It has a length, and never ends."""
    return Endless(Path.read_bytes), step


def files_read_in_c():
    """It reads a small label in Python, and the sample where iopath cannot see."""
    libc = ctypes.CDLL(None)

    def read(path):
        Path("label").read_bytes()
        descriptor = libc.open(bytes(path), os.O_RDONLY)
        os.read(descriptor, 2**20)
        os.close(descriptor)

    return Loader(read), step


def files_mapped_in_c():
    """The kernel counts the label's read, and not the sample's."""

    def read(path):
        Path("label").read_bytes()
        descriptor = os.open(path, os.O_RDONLY)
        with mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) as view:
            os.close(descriptor)
            return view[0]

    return Loader(read), step


def mapped():
    with open("weights", "rb") as file:
        view = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    return Loader(lambda _path: view[0]), step


def no_files():
    return Loader(), step


def slow_second_rank():
    return Loader(Path.read_bytes, 0.3 if os.environ["RANK"] == "1" else 0.01)


def all_reducing():
    import torch

    torch.distributed.init_process_group("gloo")
    delay_s = 0.01 * (1 + torch.distributed.get_rank())
    return Loader(delay_s=delay_s), lambda _batch: torch.distributed.all_reduce(torch.ones(1))


class SleepingDataset:
    def __len__(self):
        return 10**4

    def __getitem__(self, index):
        time.sleep(0.05)
        return index


def sleeping_workers():
    import torch

    return torch.utils.data.DataLoader(SleepingDataset(), batch_size=1, num_workers=4)


def loader_only():
    return Loader()


def nothing():
    pass


def empty():
    return [], print


def uncountable():
    return ["text"], print


def failing():
    return Loader(), lambda batch: batch["labels"]


def kernel_too_large():
    raise RuntimeError("out of resource: shared memory, Required: 232448")


def killed():
    return Loader(), lambda _batch: os.kill(os.getpid(), signal.SIGKILL)


def out_of_memory():
    return Loader(), lambda _batch: bytearray(2**60)


def hanging():
    return Loader(delay_s=1000), step


if __name__ == "__main__":
    raise SystemExit
