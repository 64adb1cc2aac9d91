"""A plain, seeded training loop for `time_watch_overhead`. It knows nothing of iopath.

It takes a turn for each line of its input, and prints the turn's time. Last comes a digest of its
losses.
"""

import hashlib
import itertools
import sys
import time
from typing import NamedTuple


class Job(NamedTuple):
    model: str
    device: str
    batch_size: int
    image_size: int
    workers: int
    steps_in_a_turn: int
    pairs: int
    """As many as the device has memory for."""


JOBS = {
    "gpu-bound": Job("resnet50", "cuda", 128, 224, workers=4, steps_in_a_turn=8, pairs=4),
    # The hard case: the training thread is the limit, and that is where the probe runs.
    "launch-bound": Job("resnet18", "cuda", 64, 96, workers=2, steps_in_a_turn=25, pairs=8),
    "cpu": Job("resnet18", "cpu", 2, 32, workers=1, steps_in_a_turn=5, pairs=4),
}
SAMPLE_COUNT = 512
ENDLESS = 10**9


def train(job: Job) -> None:
    import torch
    from torch.utils.data import DataLoader, RandomSampler, TensorDataset
    from torchvision.models import get_model

    on_gpu = job.device == "cuda"
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    shape = (SAMPLE_COUNT, job.image_size, job.image_size, 3)
    samples = TensorDataset(
        torch.randint(256, shape, dtype=torch.uint8), torch.randint(10, (SAMPLE_COUNT,))
    )
    order = RandomSampler(samples, replacement=True, num_samples=ENDLESS)
    batches = iter(
        DataLoader(
            samples, job.batch_size, sampler=order, num_workers=job.workers, pin_memory=on_gpu
        )
    )
    model = get_model(job.model, num_classes=10).to(job.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    losses = []

    def take_turn() -> float:
        began_s = time.monotonic()
        for batch in itertools.islice(batches, job.steps_in_a_turn):
            images, labels = (part.to(job.device, non_blocking=True) for part in batch)
            with torch.autocast(job.device, torch.bfloat16, enabled=on_gpu):
                outputs = model(images.permute(0, 3, 1, 2) / 255)
                loss = torch.nn.functional.cross_entropy(outputs, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        losses[-1].item()
        return time.monotonic() - began_s

    print(take_turn(), flush=True)  # the warm-up
    for _ in sys.stdin:
        print(take_turn(), flush=True)
    print(hashlib.sha256(torch.stack(losses).cpu().numpy().tobytes()).hexdigest())


if __name__ == "__main__":
    train(JOBS[sys.argv[1]])
