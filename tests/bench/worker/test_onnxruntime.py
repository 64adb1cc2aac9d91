from types import SimpleNamespace

import pytest
import torch

from iopath_bench import InputError
from iopath_bench.bench.worker.engines import onnxruntime
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task, cross_entropy
from tests.support.channels import Inbox

TASK = Task(network=torch.nn.Identity(), make_batch=None, criterion=cross_entropy)
SESSION = SimpleNamespace(device=Device("cpu"), job=SimpleNamespace(threads=1), channel=Inbox())


def test_calibration_images_that_cannot_be_decoded_are_bad_input():
    with pytest.raises(InputError, match="no calibration image"):
        onnxruntime.load(TASK, SESSION, [])


def test_no_second_model_is_built_while_the_gpu_is_sampled(monkeypatch):
    """TensorRT can take minutes over one, with the GPU nearly idle."""
    described = []

    def describe(_self, inputs):
        described.append(len(inputs))
        return SimpleNamespace(provider="CPUExecutionProvider")

    echo = SimpleNamespace(run=lambda _outputs, inputs: [inputs["input"]])
    monkeypatch.setattr(onnxruntime, "_quantise", lambda *_: "")
    monkeypatch.setattr(onnxruntime.OnnxRuntime, "_load", lambda *_, **__: echo)
    monkeypatch.setattr(onnxruntime.OnnxRuntime, "_describe", describe)
    engine = onnxruntime.load(TASK, SESSION, [])
    engine.predict(torch.ones(4, 2))
    assert described == []
    assert (engine.figures()["runtime"].provider, described) == ("CPUExecutionProvider", [1])
