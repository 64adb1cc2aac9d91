"""Gives each loop over a loader its seed and its epoch, which fix its order and its crops."""

import torch

from iopath_bench.core.errors import InputError

_SEED_BITS = 63


class Epochs:
    def __init__(self, seed: int | None) -> None:
        if seed is not None and seed < 0:
            raise InputError(f"seed must be 0 or more, not {seed}.")
        self._follows_torch, self._seed = seed is None, seed or 0
        self._drawn_from: tuple[int, bytes] | None = None
        self._next, self._is_set = 0, False
        self._unfinished = 0

    def set(self, epoch: int) -> None:
        if epoch < 0:
            raise InputError(f"an epoch cannot be negative, and this is {epoch}.")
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
