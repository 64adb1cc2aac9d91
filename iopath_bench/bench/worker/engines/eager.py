"""PyTorch's eager mode. The weights are cast, as they are to serve a model, and not autocast."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from iopath_bench.bench.worker.session import Session
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.device import DTYPES
from iopath_bench.models.tasks import Task
from iopath_bench.models.training import layout_for

_FRAME = (720, 1280)


class Eager:
    build_s = 0.0

    def __init__(self, task: Task, session: Session, _calibration: Iterable[Tensor]) -> None:
        self._device, self._precision = session.device, session.job.case.precision
        self._dtype, self._layout = DTYPES[self._precision], layout_for(task, session.device)
        self._postprocess = task.postprocess
        self._network = task.network.to(
            self._device.target, self._dtype, memory_format=self._layout
        )  # type: ignore[call-overload]

    def predict(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self._network(inputs.to(self._device.target, self._dtype))
        return outputs

    def bind(self, inputs: Tensor) -> Callable[[], list[float]]:
        network, device, is_checked = self._network, self._device, False
        inputs = inputs.to(device.target).to(memory_format=self._layout)
        inputs = inputs.to(self._dtype) if inputs.is_floating_point() else inputs
        phases: list[Callable[[Any], Any]] = [lambda _: network(inputs)]
        if self._postprocess:
            phases = [
                self._preprocessing(len(inputs), inputs.shape[2:]),
                network,
                self._postprocess,
            ]

        @torch.inference_mode()
        def infer() -> list[float]:
            nonlocal is_checked
            moments, value = [time.monotonic()], None
            for phase in phases:
                value = phase(value)
                device.synchronize()
                moments.append(time.monotonic())
            if not is_checked and torch.is_tensor(value) and not value.isfinite().all():
                message = f"its outputs overflow {self._precision}, so a rate means nothing."
                raise UnsupportedError(message)
            is_checked = True
            return moments

        return infer

    def _preprocessing(self, count: int, size: torch.Size) -> Callable[[object], Tensor]:
        """From a camera's frames in the host's memory."""
        frames = torch.randint(256, (count, *_FRAME, 3), dtype=torch.uint8)

        def preprocess(_: object) -> Tensor:
            pixels = frames.to(self._device.target).permute(0, 3, 1, 2) / 255
            resized = torch.nn.functional.interpolate(pixels, size, mode="bilinear")
            return resized.to(self._dtype, memory_format=self._layout)

        return preprocess

    def figures(self) -> dict[str, Any]:
        return {"device_name": self._device.name, **self._device.peak_memory()}


load = Eager
