"""Which samples a rank gets in each loop over a loader, and in which batches."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from iopath_bench.core.errors import InputError

_SEED_BITS = 63


@dataclass(frozen=True)
class BatchIndices:
    epoch: int
    indices: list[int]


@dataclass(frozen=True, kw_only=True)
class BatchSampler:
    """No sample is repeated to even the ranks out, and yet all get as many batches.

    A rank's shard depends on neither the seed nor the epoch. Ranks need not agree on those: each
    may seed itself, and one may loop over its loader more often than the others.
    """

    count: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    seed: int = 0
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {self.batch_size}.")
        if not 0 <= self.rank < self.world_size:
            raise InputError(f"there is no rank {self.rank} with world_size={self.world_size}.")
        if self.count // self.world_size < len(self):
            raise InputError(
                f"{self.world_size} ranks cannot share {self.count} samples in equally many "
                f"batches of {self.batch_size}, so one would wait for another forever. Pass "
                "drop_last=True, or use a batch size above 1 and a sample or more for each rank."
            )

    def __len__(self) -> int:
        steps = self.count / (self.world_size * self.batch_size)
        return math.floor(steps) if self.drop_last else math.ceil(steps)

    def from_epoch(self, first: int) -> Iterator[BatchIndices]:
        """Without end, so that the next epoch is under way before this one is over."""
        return itertools.chain.from_iterable(map(self.of_epoch, itertools.count(first)))

    def of_epoch(self, epoch: int) -> Iterator[BatchIndices]:
        own, steps = self._shard(), len(self)
        if self.shuffle:
            np.random.default_rng([self.seed, epoch, self.rank]).shuffle(own)
        starts = [step * self.batch_size for step in range(steps + 1)]
        if steps and starts[-2] == len(own):  # a sample short of a last batch, so one is halved
            starts[-2] -= self.batch_size // 2
        return (BatchIndices(epoch, own[a:b].tolist()) for a, b in itertools.pairwise(starts))

    def _shard(self) -> np.ndarray:
        everything = np.arange(self.count)
        if self.shuffle and self.world_size > 1:  # or a list of alternating classes would split
            # NumPy never changes this generator's stream, so nodes' versions may differ.
            np.random.RandomState(0).shuffle(everything)
        return everything[self.rank :: self.world_size]


class Epochs:
    """Gives each loop its seed and its epoch, which fix its order and its crops."""

    def __init__(self, seed: int | None) -> None:
        if seed is not None and seed < 0:
            raise InputError(f"seed must be 0 or more, not {seed}.")
        self._follows_torch, self._seed = seed is None, seed or 0
        self._drawn_from: tuple[int, bytes] | None = None
        self._next, self._is_set = 0, False
        self._unfinished = 0

    def set(self, epoch: int) -> None:
        if epoch < 0:
            raise InputError(f"the epoch must be 0 or more, not {epoch}.")
        self._next, self._is_set, self._unfinished = epoch, True, 0

    def begin(self) -> tuple[int, int]:
        """The seed and the epoch."""
        if self._follows_torch and self._is_torch_seeded_anew():
            self._draw_seed()
        # Loops that were left early count too. Otherwise the loop after `set(3)` and a look at one
        # batch would be epoch 4, which `set(4)` would then repeat.
        seed, epoch = self._seed + (self._unfinished << _SEED_BITS), self._next
        self._next, self._is_set, self._unfinished = epoch + 1, False, self._unfinished + 1
        return seed, epoch

    def finish(self) -> None:
        self._unfinished = max(0, self._unfinished - 1)

    def _is_torch_seeded_anew(self) -> bool:
        """A DataLoader draws for each loop. This cannot, as it loads ahead into the next epoch."""
        now = _torch_generator()
        return not self._drawn_from or now == self._drawn_from or now[0] != self._drawn_from[0]

    def _draw_seed(self) -> None:
        self._drawn_from = _torch_generator()
        self._seed = int(torch.randint(2**_SEED_BITS - 1, (), device="cpu"))
        if not self._is_set:
            self._next = self._unfinished = 0


def _torch_generator() -> tuple[int, bytes]:
    return torch.initial_seed(), torch.get_rng_state().numpy().tobytes()
