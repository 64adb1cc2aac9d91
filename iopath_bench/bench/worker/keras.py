"""Keras's own training step, as a graph or through XLA, and TensorFlow's profile of it."""

import gzip
import json
import math
import resource
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from msgspec.structs import replace
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

from iopath_bench.bench.messages import RunCase, UsingGpu
from iopath_bench.bench.record.models import PASSES_PER_STEP, TrainCase
from iopath_bench.bench.worker.meter import TRACED_STEPS, KernelCalls, Meter, Work
from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.catalog import find_model
from iopath_bench.models.frameworks import tensorflow as framework
from iopath_bench.process.channel import Channel
from iopath_bench.system import gpu

_DTYPES = {"fp32": "float32", "tf32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_MULTIPLYING = (keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.Dense)
_NOT_OPERATIONS = ("__inference_", "end: ")  # the whole graph, and a marker


def run(case: TrainCase, job: RunCase, channel: Channel) -> TrainCase:
    assert case.batch_size is not None
    use_gpu, model = case.device != "cpu", find_model(case.model, case.input_size)
    if use_gpu and not framework.has_gpu():
        raise UnsupportedError("this TensorFlow cannot use the GPU.")
    framework.configure(use_gpu=use_gpu, seed=job.settings.seed)
    tf.config.experimental.enable_tensor_float_32_execution(case.precision != "fp32")
    if use_gpu:
        channel.send(UsingGpu(gpu.current_address()))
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
    batch, meter = trainer.to_device((images, labels)), Meter(job, channel)

    def step() -> object:
        trainer.step(batch)
        return trainer.last_loss

    work = Work(step, case.batch_size, case.accumulation)
    case = replace(
        meter.time_training(case, work),
        device_name=trainer.device,
        first_step_s=meter.first_step_s,
        sample_flops=PASSES_PER_STEP * _forward_flops(trainer.network),
        peak_memory_bytes=tf.config.experimental.get_memory_info("GPU:0")["peak"]
        if use_gpu
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    return meter.traced(case, lambda path: _profile(work, path, use_gpu))


def _forward_flops(layer: keras.Layer) -> int:
    """For one sample. Each weight is multiplied and added once at each position of the output."""
    if isinstance(layer, keras.Model):
        return sum(map(_forward_flops, layer.layers))
    if isinstance(layer, _MULTIPLYING):
        return 2 * math.prod([*layer.kernel.shape, *layer.output.shape[1:-1]])
    return 0


class _Event(NamedTuple):
    name: str
    start_us: float
    duration_us: float
    is_kernel: bool


def _profile(work: Work, path: str, on_gpu: bool) -> KernelCalls:
    """It is saved in the Trace Event Format, as TensorFlow's own needs XProf to open it."""
    tf.test.experimental.sync_devices()
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            for _ in range(TRACED_STEPS):
                work.step()
            tf.test.experimental.sync_devices()
        [file] = Path(folder).rglob("*.xplane.pb")
        planes = XSpace.FromString(file.read_bytes()).planes
    saved: list[dict[str, object]] = []
    calls: list[tuple[str, float]] = []
    for number, (plane, line) in enumerate(((p, line) for p in planes for line in p.lines), 1):
        events = sorted(_events(plane, line, on_gpu), key=lambda e: (e.start_us, -e.duration_us))
        calls += _innermost([event for event in events if event.is_kernel])
        thread, name = {"pid": 1, "tid": number}, f"{plane.name} {line.name}"
        saved.append({**thread, "ph": "M", "name": "thread_name", "args": {"name": name}})
        saved += ({**thread, "ph": "X", "name": n, "ts": ts, "dur": us} for n, ts, us, _ in events)
    text = json.dumps({"traceEvents": saved}).encode()
    Path(path).write_bytes(gzip.compress(text) if path.endswith(".gz") else text)
    return calls


def _events(plane: Any, line: Any, on_gpu: bool) -> Iterator[_Event]:
    """On a CPU, a graph's operations have a short name, and XLA's name their instruction."""
    for event in line.events:
        kind = plane.event_metadata[event.metadata_id]
        details = {plane.stat_metadata[stat.metadata_id].name for stat in event.stats}
        name = kind.display_name or kind.name
        is_named = bool(kind.display_name) or "hlo_op" in details
        is_operation = is_named and not name.startswith(_NOT_OPERATIONS)
        is_kernel = "kernel_details" in details if on_gpu else is_operation
        start_us = line.timestamp_ns / 1e3 + event.offset_ps / 1e6
        yield _Event(name, start_us, event.duration_ps / 1e6, is_kernel)


def _innermost(kernels: list[_Event]) -> KernelCalls:
    """A loop or a branch would count its body's time again."""
    for kernel, following in zip_longest(kernels, kernels[1:]):
        end_us = kernel.start_us + kernel.duration_us
        if following is None or following.start_us + following.duration_us > end_us:
            yield kernel.name, kernel.duration_us
