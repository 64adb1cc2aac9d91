"""Static int8 through ONNX Runtime, and which operators it then really runs."""

import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from types import SimpleNamespace
from typing import Any

import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from iopath_bench.bench.record.models import Runtime
from iopath_bench.bench.worker.session import Session
from iopath_bench.core.errors import InputError, UnsupportedError
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task
from iopath_bench.models.unified_memory import cuda_cap_bytes
from iopath_bench.process.channel import Channel

_INPUT, _OUTPUT = "input", "output"
_TENSORRT, _CUDA, _CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
_INT8_CONVOLUTIONS = ("QLinearConv", "ConvInteger")
_INT8_MATMULS = ("QLinearMatMul", "QGemm", "MatMulInteger", "MatMulIntegerToFloat")
_FLOAT_MATMULS = ("MatMul", "Gemm", "FusedMatMul", "FusedGemm")
_FLOAT_CONVOLUTIONS = ("Conv", "FusedConv", "NhwcConv", "NhwcFusedConv")


def _settings(provider: str) -> dict[str, object]:
    if provider == _CPU:
        return {}
    cap = "trt_max_workspace_size" if provider == _TENSORRT else "gpu_mem_limit"
    settings: dict[str, object] = {cap: cap_bytes} if (cap_bytes := cuda_cap_bytes()) else {}
    return settings | ({"trt_int8_enable": True} if provider == _TENSORRT else {})


def _quantise(network: nn.Module, calibration: Iterable[Tensor], channel: Channel) -> str:
    """Returns the file, which lies in the worker's own temporary folder."""
    batches = iter(calibration)
    if (first := next(batches, None)) is None:
        raise InputError("no calibration image could be decoded.")
    batches = chain([first], batches)

    def get_next() -> dict[str, Any] | None:
        channel.progress("calibrating int8")
        return next(({_INPUT: batch.numpy()} for batch in batches), None)

    exported, path = (os.path.join(tempfile.gettempdir(), name) for name in ("float", "int8"))
    channel.progress("exporting to ONNX")
    torch.backends.mha.set_fastpath_enabled(False)  # its fused kernel has no ONNX form
    torch.onnx.export(
        network,
        (first,),
        exported,
        input_names=[_INPUT],
        output_names=[_OUTPUT],
        dynamic_axes={_INPUT: {0: "batch"}, _OUTPUT: {0: "batch"}},
        dynamo=False,
    )
    # The exporter shares equal tensors through Identity nodes, which hide them from quantising.
    quantization.quant_pre_process(exported, exported, skip_symbolic_shape=True)
    # TensorRT takes only symmetric int8. x86 without VNNI saturates on full-range weights.
    is_for_tensorrt = _TENSORRT in onnxruntime.get_available_providers()
    kinds = quantization.QuantType
    quantization.quantize_static(
        exported,
        path,
        SimpleNamespace(get_next=get_next),
        per_channel=True,
        reduce_range=not is_for_tensorrt,
        activation_type=kinds.QInt8 if is_for_tensorrt else kinds.QUInt8,
        extra_options={"ActivationSymmetric": is_for_tensorrt, "QuantizeBias": not is_for_tensorrt},
    )
    return path


class OnnxRuntime:
    def __init__(self, task: Task, session: Session, calibration: Iterable[Tensor]) -> None:
        if task.criterion is None:
            raise UnsupportedError(
                "int8 is for networks that return one tensor, as classifiers do."
            )
        self._device, self._threads = session.device, session.job.threads
        wanted = (_TENSORRT, _CUDA) if session.device.kind == "cuda" else ()
        self._providers = [*(p for p in wanted if p in onnxruntime.get_available_providers()), _CPU]
        began_s = time.monotonic()
        self._path = _quantise(task.network, calibration, session.channel)
        self.build_s = time.monotonic() - began_s
        self._engine = self._load(is_profiled=False)
        self._runtime: Runtime | None = None

    def _load(self, *, is_profiled: bool) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.enable_profiling, options.profile_file_prefix = is_profiled, self._path
        settings = [_settings(one) for one in self._providers]
        return onnxruntime.InferenceSession(self._path, options, self._providers, settings)

    def predict(self, inputs: Tensor) -> Tensor:
        self._last_sample = inputs[:1]  # described afterwards, outside the window that is sampled
        return torch.from_numpy(self._engine.run([_OUTPUT], {_INPUT: inputs.numpy()})[0])

    def bind(self, inputs: Tensor) -> Callable[[], None]:
        began_s = time.monotonic()
        self._runtime = self._describe(inputs)
        place = "cpu" if self._engine.get_providers()[0] == _CPU else "cuda"
        resident = onnxruntime.OrtValue.ortvalue_from_numpy(inputs.numpy(), place)
        binding = self._engine.io_binding()
        binding.bind_ortvalue_input(_INPUT, resident)
        binding.bind_output(_OUTPUT, place)
        self.build_s += time.monotonic() - began_s

        def infer() -> None:
            self._engine.run_with_iobinding(binding)
            binding.synchronize_outputs()

        return infer

    def figures(self) -> dict[str, Any]:
        """PyTorch's count of the GPU's memory would miss all of this."""
        runtime = self._runtime or self._describe(self._last_sample)
        if runtime.provider == _CPU:
            return {"runtime": runtime, **Device("cpu").peak_memory()}
        return {"runtime": runtime, "device_name": self._device.name}

    def _describe(self, inputs: Tensor) -> Runtime:
        """From a profile of one run: a provider that lacks int8 kernels falls back in silence."""
        engine = self._load(is_profiled=True)
        engine.run([_OUTPUT], {_INPUT: inputs.numpy()})
        with open(engine.end_profiling()) as file:
            details = [event.get("args", {}) for event in json.load(file)]
        nodes = Counter((one["provider"], one["op_name"]) for one in details if one.get("provider"))
        ran_on = {provider for provider, _ in nodes}
        provider = next(one for one in self._providers if one in ran_on or one == _CPU)

        def count(operators: tuple[str, ...]) -> int:
            return sum(n for (_, operator), n in nodes.items() if operator in operators)

        return Runtime(
            version=onnxruntime.__version__,
            provider=provider,
            nodes={" ".join(key): n for key, n in nodes.most_common()},
            int8_convolutions=None if provider == _TENSORRT else count(_INT8_CONVOLUTIONS),
            float_convolutions=count(_FLOAT_CONVOLUTIONS),
            int8_products=count(_INT8_MATMULS),
            float_products=count(_FLOAT_MATMULS),
        )


load = OnnxRuntime
