"""A lattice Boltzmann solver (D3Q19, BGK) for a periodic box, from a Taylor-Green vortex."""

import itertools
import math

import torch
from torch import Tensor

from iopath_bench.models.catalog import Model

VISCOSITY = 0.02
_RELAXATION = 3 * VISCOSITY + 0.5
_PEAK_SPEED = 0.02  # in cells a step; the method needs it far below the speed of sound
_WEIGHTS = {0: 1 / 3, 1: 1 / 18, 2: 1 / 36}  # by a direction's squared length
_DIRECTIONS = [one for one in itertools.product((-1, 0, 1), repeat=3) if one.count(0) > 0]
_SPACE = (1, 2, 3)


class Solver:
    def __init__(self, model: Model, device: torch.device, batch_size: int, compiled: bool) -> None:
        self.samples, edge = batch_size, model.input_size
        angles = torch.arange(edge, device=device) * 2 * math.pi / edge
        x, y, z = torch.meshgrid(angles, angles, angles, indexing="ij")
        field = torch.stack([x.sin() * y.cos() * z.cos(), -x.cos() * y.sin() * z.cos(), 0 * z])
        velocity = _PEAK_SPEED * field.unsqueeze(1).expand(-1, batch_size, -1, -1, -1)
        self._populations = torch.stack(_equilibrium(torch.ones_like(velocity[0]), list(velocity)))
        self._advance = torch.compile(_advance) if compiled else _advance

    def step(self) -> Tensor:
        self._populations = self._advance(self._populations)
        return self._populations[0, 0, 0, 0, 0]


start = Solver


def _advance(populations: Tensor) -> Tensor:
    """Each population relaxes towards equilibrium, then moves one cell in its direction."""
    settled = _equilibrium(*_moments(populations))
    return torch.stack(
        [
            torch.lerp(now, towards, 1 / _RELAXATION).roll(direction, _SPACE)
            for now, towards, direction in zip(populations, settled, _DIRECTIONS, strict=True)
        ]
    )


def _moments(populations: Tensor) -> tuple[Tensor, list[Tensor]]:
    density, parts = populations.sum(0), list(populations)
    return density, [
        _signed_sum(parts, signs) / density for signs in zip(*_DIRECTIONS, strict=True)
    ]


def _equilibrium(density: Tensor, velocity: list[Tensor]) -> list[Tensor]:
    at_rest = 1 - 1.5 * (velocity[0] ** 2 + velocity[1] ** 2 + velocity[2] ** 2)
    settled = []
    for direction in _DIRECTIONS:
        along = _signed_sum(velocity, direction)
        weight = _WEIGHTS[3 - direction.count(0)]
        settled.append(weight * density * (at_rest + along * (3 + 4.5 * along)))
    return settled


def _signed_sum(parts: list[Tensor], signs: tuple[int, ...]) -> Tensor:
    total = torch.zeros_like(parts[0])
    for part, sign in zip(parts, signs, strict=True):
        if sign:
            total = total.add(part, alpha=sign)
    return total
