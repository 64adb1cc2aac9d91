"""Which samples a rank gets in an epoch, and in which batches."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from iopath_bench.core.errors import InputError


@dataclass(frozen=True)
class Order:
    """For one batch."""

    epoch: int
    indices: list[int]


@dataclass(frozen=True, kw_only=True)
class Orders:
    """No sample is repeated to even the ranks out, and yet all get as many batches.

    A rank's shard depends on neither the seed nor the epoch. Ranks need not agree on those: each
    may seed itself, and one may loop over its loader more often than the others.
    """

    count: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    seed: int
    rank: int
    world_size: int

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {self.batch_size}.")
        if not 0 <= self.rank < self.world_size:
            raise InputError(f"there is no rank {self.rank} among {self.world_size}.")
        if self.count // self.world_size < len(self):
            raise InputError(
                f"{self.world_size} ranks cannot share {self.count} samples in equally many "
                f"batches of {self.batch_size}, so one would wait for another forever. Pass "
                "drop_last=True, or use a batch size above 1 and a sample or more for each rank."
            )

    def __len__(self) -> int:
        steps = self.count / (self.world_size * self.batch_size)
        return math.floor(steps) if self.drop_last else math.ceil(steps)

    def from_epoch(self, first: int) -> Iterator[Order]:
        """Without end, so that the next epoch is under way before this one is over."""
        return itertools.chain.from_iterable(map(self.of_epoch, itertools.count(first)))

    def of_epoch(self, epoch: int) -> Iterator[Order]:
        own, steps = self._shard(), len(self)
        if self.shuffle:
            np.random.default_rng([self.seed, epoch, self.rank]).shuffle(own)
        starts = [step * self.batch_size for step in range(steps + 1)]
        if steps and starts[-2] == len(own):  # a sample short of a last batch, so one is halved
            starts[-2] -= self.batch_size // 2
        return (
            Order(epoch, own[starts[step] : starts[step + 1]].tolist()) for step in range(steps)
        )

    def _shard(self) -> np.ndarray:
        everything = np.arange(self.count)
        if self.shuffle and self.world_size > 1:  # or a list of alternating classes would split
            # NumPy never changes this generator's stream, so nodes' versions may differ.
            np.random.RandomState(0).shuffle(everything)
        return everything[self.rank :: self.world_size]
