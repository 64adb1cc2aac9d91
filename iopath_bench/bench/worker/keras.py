"""Keras's own training step, as a graph or through XLA."""

import math
import resource

import keras
import tensorflow as tf
from msgspec.structs import replace

from iopath_bench.bench.messages import CaseDone, RunCase
from iopath_bench.bench.record.models import PASSES_IN_A_STEP, TrainCase
from iopath_bench.bench.worker.keras_trace import trace
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.core.errors import MeasurementError, UnsupportedError
from iopath_bench.models.catalog import find_model
from iopath_bench.models.frameworks import tensorflow as framework
from iopath_bench.process.channel import Channel

_DTYPES = {"fp32": "float32", "tf32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_MULTIPLYING = (keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.Dense)


def forward_flops(layer: keras.Layer) -> int:
    """For one sample. Each weight is multiplied and added once at each position of the output."""
    if isinstance(layer, keras.Model):
        return sum(map(forward_flops, layer.layers))
    if isinstance(layer, _MULTIPLYING):
        return 2 * math.prod([*layer.kernel.shape, *layer.output.shape[1:-1]])
    return 0


def run(case: TrainCase, job: RunCase, channel: Channel) -> TrainCase:
    assert case.batch_size is not None
    use_gpu = case.device != "cpu"
    if use_gpu and not framework.has_gpu():
        raise UnsupportedError("this TensorFlow cannot use the GPU.")
    framework.configure(use_gpu=use_gpu, seed=job.settings.seed)
    tf.config.experimental.enable_tensor_float_32_execution(case.precision != "fp32")
    meter, model = Meter(job, channel), find_model(case.model, case.input_size)
    channel.progress(f"building {case.model}")
    trainer = framework.Trainer(
        model,
        use_gpu=use_gpu,
        precision=_DTYPES[case.precision],
        xla=case.compiled,
        accumulation=case.accumulation,
    )
    images = keras.random.normal((case.batch_size, model.input_size, model.input_size, 3))
    labels = keras.random.randint((case.batch_size,), 0, model.class_count)
    batch = trainer.to_device((images, labels))
    meter.warm_up(lambda: trainer.step(batch), job.settings.train_warm_up_steps, case.accumulation)
    trials = meter.repeats(lambda: trainer.step(batch), case.batch_size, case.accumulation)
    if not math.isfinite(trainer.loss):
        raise MeasurementError("its loss is no longer finite, so its rate means nothing.")
    case = meter.timed(case, trials, device_name=trainer.device)
    assert case.samples_per_s is not None
    assert case.batch_size is not None
    case = replace(
        case,
        step_s=case.batch_size * case.accumulation / case.samples_per_s,
        first_step_s=meter.first_step_s,
        sample_flops=PASSES_IN_A_STEP * forward_flops(trainer.network),
        peak_memory_bytes=tf.config.experimental.get_memory_info("GPU:0")["peak"]
        if use_gpu
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    if job.trace is None:
        return case
    channel.send(CaseDone(case))  # a profiler's crash must not cost the timing
    channel.progress("tracing")
    kernels = trace(lambda: trainer.step(batch), job.trace, on_gpu=use_gpu)
    return replace(case, trace=job.trace, kernels=kernels)
