"""The user's step as a `Consumer`: on the CPU, on a GPU of either framework, or emulated."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from iopath_bench.models.consumer import PacedConsumer
from iopath_bench.pipeline.worker.user_loader import Counted


class CpuStep:
    """It has finished when it returns."""

    device: str | None = None
    precision: str | None = None
    gpu_index: int | None = None

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step = step

    def to_device(self, counted: Any) -> Any:
        return counted

    def step(self, counted: Any) -> None:
        self._step(counted.batch)

    def finish(self) -> None:
        pass


class EmulatedStep(CpuStep):
    def __init__(self, samples_per_s: float) -> None:
        self._samples_per_s, self._paced = samples_per_s, PacedConsumer(0)

    def step(self, counted: Any) -> None:
        self._paced.step_s = counted.samples / self._samples_per_s
        self._paced.step(counted)


class TorchGpuStep(CpuStep):
    def __init__(self, step: Callable[[Any], Any]) -> None:
        from iopath_bench.models.device import Device

        self._step, self._torch = step, sys.modules["torch"]
        cuda = self._torch.cuda
        self.gpu_index = index = max(range(cuda.device_count()), key=cuda.memory_reserved)
        self._gpu = Device("cuda", index)

    def to_device(self, counted: Any) -> Any:
        def move(part: Any) -> Any:
            return part.cuda(non_blocking=True) if self._torch.is_tensor(part) else part

        return mapped(move, counted)

    def step(self, counted: Any) -> None:
        self._step(counted.batch)
        self._gpu.wait_for_previous_step()

    def finish(self) -> None:
        self._torch.cuda.synchronize()


class TensorflowGpuStep(CpuStep):
    gpu_index = 0

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step, self._tf, self._previous = step, sys.modules["tensorflow"], None

    def to_device(self, counted: Any) -> Any:
        with self._tf.device("/GPU:0"):
            moved = self._tf.nest.map_structure(self._tf.identity, counted.batch)
        return Counted(moved, counted.samples)

    def step(self, counted: Any) -> None:
        results = self._tf.nest.flatten(self._step(counted.batch))
        if self._previous is not None:
            self._previous.numpy()
        self._previous = next(filter(self._tf.is_tensor, results), None)

    def finish(self) -> None:
        self._tf.test.experimental.sync_devices()


def on_its_device(step: Callable[[Any], Any]) -> CpuStep:
    """To be asked once the step has run."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        cuda = torch.cuda
        if any(map(cuda.memory_reserved, range(cuda.device_count()))):
            return TorchGpuStep(step)
    if tf := sys.modules.get("tensorflow"):
        with suppress(ValueError):  # it has no GPU
            if tf.config.experimental.get_memory_info("GPU:0")["peak"]:
                return TensorflowGpuStep(step)
    return CpuStep(step)


def mapped(change: Callable[[Any], Any], batch: Any) -> Any:
    if type(batch) is dict:
        return {key: mapped(change, part) for key, part in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(mapped(change, part) for part in batch)
    if isinstance(batch, tuple) and hasattr(batch, "_make"):
        return batch._make(mapped(change, part) for part in batch)
    return change(batch)


def in_new_containers(counted: Counted) -> Any:
    """A step may take its batch apart."""
    return mapped(lambda part: part, counted)


def size_bytes(batch: Any) -> int:
    parts: list[Any] = []
    mapped(parts.append, batch)
    return sum(
        (part.shape.num_elements() or 0) * part.dtype.size  # TensorFlow's
        if hasattr(getattr(part, "shape", None), "num_elements")
        else getattr(part, "nbytes", 0)
        for part in parts
    )
