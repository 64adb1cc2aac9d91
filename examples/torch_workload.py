"""A PyTorch job, both for `iopath watch` and for `iopath saturate --workload`.

    iopath watch -- python examples/torch_workload.py
    iopath saturate --workload examples/torch_workload.py:build --verify
    iopath saturate --workload examples/torch_workload.py:build_loader --emulate 2000
    DATA=/data/train iopath saturate --workload examples/torch_workload.py:build --cache cold

It trains on synthetic images, unless DATA names an ImageFolder.
"""

import os

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def build_loader():
    transform = transforms.Compose([transforms.RandomResizedCrop(64), transforms.ToTensor()])
    if folder := os.environ.get("DATA"):
        dataset = datasets.ImageFolder(folder, transform)
    else:
        dataset = datasets.FakeData(1024, (3, 256, 256), transform=transform)
    return DataLoader(dataset, batch_size=32, shuffle=True, num_workers=1, persistent_workers=True)


def build():
    """Returns the loader, and a function that trains on one of its batches."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = nn.Conv2d(3, 16, 5, stride=4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(16, 1000)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(batch):
        images, labels = (tensor.to(device, non_blocking=True) for tensor in batch)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return build_loader(), step


if __name__ == "__main__":
    loader, step = build()
    for epoch in range(3):
        for batch in loader:
            loss = step(batch)
        print(f"epoch {epoch}: loss {loss.item():.3f}")
