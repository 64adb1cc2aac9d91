"""Tells a job's training loops from its other loops, by the backward passes between fetches.

The gradient mode proves little: Hugging Face's Trainer, for one, turns gradients off only inside
each evaluation step. So a new loop's first calls are held back, to see if a backward pass follows.
"""

from collections import Counter, deque
from collections.abc import Callable
from itertools import takewhile
from typing import Literal

from iopath_bench.pipeline.measure.reports import Call
from iopath_bench.system.sampling.history import forget_oldest

Purpose = Literal["training", "evaluation", "unknown"]
_Key = tuple[int, int]  # a loader, and a pass over it

_STEPS_REMEMBERED, _LOOPS_REMEMBERED = 8, 256
_MAX_HELD_CALLS = 1024
_USUAL_FETCHES = 2  # before a first step: its own batch, and one ahead


class Loops:
    def __init__(self, has_gradients: Callable[[int], bool]) -> None:
        """`has_gradients` tells, by a loader's number, whether its loops begin with them on."""
        self._has_gradients = has_gradients
        self.held: list[Call] = []
        self.timed_backward_passes = self.untimed_backward_passes = 0
        """Those that belong to a step of a timed loop, and the others."""
        self._purposes: dict[_Key, Purpose] = {}
        self._fetches: Counter[_Key] = Counter()  # for the latest step, in their order
        self._fetches_before: Counter[_Key] = Counter()
        self._is_step_over = self._is_step_timed = False
        self._step_sizes: deque[int] = deque(maxlen=_STEPS_REMEMBERED)
        self._can_tell = self._is_captured = False

    @property
    def has_seen_training(self) -> bool:
        return bool(self._step_sizes)

    def purpose_of(self, call: Call) -> Purpose | None:
        """`None` while that is about to be seen."""
        return self._purposes.get((call.loader, call.loop), None if self._can_tell else "unknown")

    def add(self, call: Call) -> list[Call]:
        """Returns the calls that are now classified, in order."""
        if call.kind == "captured-backward":  # a CUDA graph replays it unseen from now on
            self._can_tell, self._is_captured = False, True
        elif call.kind == "backward":
            self._count_backward_pass()
        else:
            self.held.append(call)
            if call.kind != "save":
                self._follow(call)
        return self._release(is_forced=call.kind == "backward" or len(self.held) > _MAX_HELD_CALLS)

    def _follow(self, call: Call) -> None:
        loop = call.loader, call.loop
        if call.kind == "fetch":
            if self._is_step_over:
                self._fetches_before, self._fetches = self._fetches, Counter()
                self._is_step_over = False
            self._fetches[loop] = self._fetches.pop(loop, 0) + 1
        is_overdue = self._fetches[loop] > 2 * max(self._step_sizes, default=0) + 1
        if self.purpose_of(call) is None and (is_overdue or call.kind == "end"):
            self._decide(loop, "evaluation")
        elif self.purpose_of(call) == "training" and is_overdue:
            self._can_tell = False  # it goes on training in some way that is not seen
        if call.kind == "end" and self.purpose_of(call) != "training":
            del self._fetches[loop]
        forget_oldest(self._fetches, _LOOPS_REMEMBERED)

    def _count_backward_pass(self) -> None:
        if self._fetches and not self._is_step_over:
            self._end_step()
        is_timed = bool(self._fetches) and self._is_step_timed
        self.timed_backward_passes += is_timed
        self.untimed_backward_passes += not is_timed

    def _end_step(self) -> None:
        """A step may take from several loaders, as with `zip`, and several batches from each."""
        last, last_count = next(reversed(self._fetches.items()))
        # Many fetches and then a backward pass may also be an evaluation that was left early.
        goes_on = last in self._fetches_before and self._has_gradients(last[0])
        self._is_step_over, self._is_step_timed = True, last_count <= _USUAL_FETCHES or goes_on
        if self._is_captured:
            return
        for loop, count in self._fetches.items():
            if loop not in self._purposes:
                may_train = self._has_gradients(loop[0]) or (loop == last and self._is_step_timed)
                self._decide(
                    loop, "training" if may_train and count <= last_count else "evaluation"
                )
            elif loop in self._fetches_before and len(self._fetches) > 1:  # a part of each step
                self._decide(loop, "training")
        sizes = [n for loop, n in self._fetches.items() if self._purposes.get(loop) == "training"]
        if sizes:
            self._step_sizes.append(max(sizes))
            self._can_tell = True

    def _decide(self, loop: _Key, purpose: Purpose) -> None:
        self._purposes.pop(loop, None)
        self._purposes[loop] = purpose
        forget_oldest(self._purposes, _LOOPS_REMEMBERED)

    def _release(self, *, is_forced: bool) -> list[Call]:
        """By force, a loop that has been opened and has given no batch holds nothing back."""

        def is_classified(call: Call) -> bool:
            return is_forced or call.kind == "save" or self.purpose_of(call) is not None

        released = list(takewhile(is_classified, self.held))
        del self.held[: len(released)]
        return released
