"""Checks `iopath saturate` against a plain PyTorch training loop, on this machine's GPU.

The plain loop shares no code with iopath. --out keeps iopath's record.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision import transforms

CEILING_TOLERANCE = 0.05
DELIVERED_TOLERANCE = 0.10
MAX_COMMAND_S = 120
PLAIN_CEILING_S = 10
PLAIN_DELIVERED_S = 30

Batch = tuple[torch.Tensor, torch.Tensor]


def run_iopath(record_path: Path) -> tuple[dict[str, Any], float]:
    """With an empty scratch folder, so that generating the images counts towards the time."""
    scratch = record_path.parent / "scratch"
    command = ["saturate", "--model", "resnet50", "--scratch", scratch, "--out", record_path]
    began = time.monotonic()
    code = subprocess.run([sys.executable, "-m", "iopath_bench", *map(str, command)]).returncode
    if code not in (0, 1):
        sys.exit(f"iopath exited with {code}")
    return json.loads(record_path.read_text()), time.monotonic() - began


def plain_loader(feed: dict[str, Any]) -> Iterator[Batch]:
    transform = transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = torchvision.datasets.ImageFolder(feed["dataset"]["path"], transform)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.ConcatDataset([images] * 100),  # one long epoch, as a real dataset gives
        batch_size=feed["batch_size"],
        shuffle=True,
        num_workers=feed["workers"],
        pin_memory=True,
    )
    return iter(loader)


def plain_rates(feed: dict[str, Any]) -> tuple[float, float]:
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(images: torch.Tensor, labels: torch.Tensor) -> int:
        images = images.cuda(non_blocking=True).to(memory_format=torch.channels_last)
        with torch.autocast("cuda", getattr(torch, feed["precision"])):
            loss = torch.nn.functional.cross_entropy(model(images), labels.cuda(non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return len(labels)

    def rate(batches: Iterator[Batch], warm_up_steps: int, seconds: float) -> float:
        for batch in itertools.islice(batches, warm_up_steps):
            step(*batch)
        torch.cuda.synchronize()
        began, samples = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            samples += step(*next(batches))
        torch.cuda.synchronize()
        return samples / (time.monotonic() - began)

    size = feed["batch_size"]
    images = torch.randn(size, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
    resident = itertools.repeat((images, torch.randint(1000, (size,), device="cuda")))
    ceiling = rate(resident, 20, PLAIN_CEILING_S)
    return ceiling, rate(plain_loader(feed), 2 * feed["workers"], PLAIN_DELIVERED_S)


def main(out: Path | None = None) -> bool:
    cache = Path.home() / ".cache"
    cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        record, command_s = run_iopath(Path(folder, "record.json"))
        if out:
            out.write_text(json.dumps(record))
        feed = record["feed"]
        if feed["consumer"] != "gpu":
            sys.exit("this comparison needs a GPU")
        plain_ceiling, plain_delivered = plain_rates(feed)

    holds = command_s <= MAX_COMMAND_S
    print(f"\n{'':10} {'iopath':>8} {'plain':>8} {'gap':>7}  allowed")
    for name, plain, tolerance in (
        ("ceiling", plain_ceiling, CEILING_TOLERANCE),
        ("delivered", plain_delivered, DELIVERED_TOLERANCE),
    ):
        ours = feed[f"{name}_samples_per_s"]
        holds &= abs(ours / plain - 1) <= tolerance
        print(f"{name:10} {ours:8,.0f} {plain:8,.0f} {ours / plain - 1:+7.1%}  {tolerance:.0%}")
    print(f"{'command':10} {command_s:6.0f} s {'':17} {MAX_COMMAND_S} s")
    return holds
