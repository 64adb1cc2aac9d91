"""Ranks with one forked worker each, and no framework: they call the probe as its hooks would."""

import importlib
import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks/jobs"))
import parts

LOADER = {"framework": "torch", "name": "Bare", "batch_size": 1, "workers": 1}


def load(options, rank, pipe):
    files = sorted(Path(options.files).iterdir()) if options.files else []
    for index in range(options.batches):
        if files:
            with open(files[index % len(files)], "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                file.read()
        time.sleep(options.sleep_ms / 1000 if rank == options.slow_rank else 0)
        os.write(pipe, b"x")


def train(options, rank):
    os.environ["RANK"] = str(rank)
    batches, pipe = os.pipe()
    if (worker := os.fork()) == 0:
        load(options, rank, pipe)
        signal.pause()
    gpu = parts.AbsentGpu(options.gpu) if options.gpu and rank == 0 else None
    address = os.environ.get("IOPATH_WATCH")
    probe = address and importlib.import_module("_iopath_probe.reporter").reporter_for(address)
    print("training", flush=True)
    for _ in range(options.batches):
        end = probe and probe.begin("fetch", probe.number_of(LOADER), len)
        batch = os.read(batches, 1)
        if end:
            end(batch, None)
        if gpu:
            result = gpu.launch(options.step_ms / 1000)
            result.item()
    os.kill(worker, signal.SIGKILL)


if __name__ == "__main__":
    options = parts.read_options()
    ranks = max(1, options.slow_rank + 1)
    for rank in range(ranks):
        if os.fork() == 0:
            sys.exit(train(options, rank))
    sys.exit(max(os.wait()[1] for _ in range(ranks)) != 0)
