"""The GPU that a user's step runs on, under whichever framework they have loaded."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Host:
    """A step on the CPU has finished when it returns."""

    is_gpu = False

    def to_device(self, batch: Any) -> Any:
        return batch

    def keep_pace(self, step_result: Any) -> None:
        """Return once the step before this one has finished."""

    def finish(self) -> None:
        pass


class TorchGpu(Host):
    is_gpu = True

    def __init__(self) -> None:
        from iopath_bench.models.device import Device

        self._torch = sys.modules["torch"]
        cuda = self._torch.cuda
        self._pace = Device("cuda", max(range(cuda.device_count()), key=cuda.memory_reserved))

    def to_device(self, batch: Any) -> Any:
        def move(part: Any) -> Any:
            return part.cuda(non_blocking=True) if self._torch.is_tensor(part) else part

        return mapped(move, batch)

    def keep_pace(self, step_result: Any) -> None:
        self._pace.wait_for_previous_step()

    def finish(self) -> None:
        self._torch.cuda.synchronize()


class TensorflowGpu(Host):
    is_gpu = True

    def __init__(self) -> None:
        self._tf, self._previous = sys.modules["tensorflow"], None

    def to_device(self, batch: Any) -> Any:
        with self._tf.device("/GPU:0"):
            return self._tf.nest.map_structure(self._tf.identity, batch)

    def keep_pace(self, step_result: Any) -> None:
        if self._previous is not None:
            self._previous.numpy()
        self._previous = next(filter(self._tf.is_tensor, self._tf.nest.flatten(step_result)), None)

    def finish(self) -> None:
        self._tf.test.experimental.sync_devices()


def device_in_use() -> Host:
    """To be asked once the step has run."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        cuda = torch.cuda
        if any(map(cuda.memory_reserved, range(cuda.device_count()))):
            return TorchGpu()
    if tf := sys.modules.get("tensorflow"):
        with suppress(ValueError):  # it has no GPU
            if tf.config.experimental.get_memory_info("GPU:0")["peak"]:
                return TensorflowGpu()
    return Host()


def mapped(change: Callable[[Any], Any], batch: Any) -> Any:
    """In new containers, since a step may take its batch apart."""
    if type(batch) is dict:
        return {key: mapped(change, part) for key, part in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(mapped(change, part) for part in batch)
    if isinstance(batch, tuple) and hasattr(batch, "_make"):
        return batch._make(mapped(change, part) for part in batch)
    return change(batch)
