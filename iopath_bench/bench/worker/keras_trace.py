"""TensorFlow's profile of a few steps, as the same two things that PyTorch's gives."""

import gzip
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

from iopath_bench.bench.record.models import Kernel
from iopath_bench.bench.worker.kernels import TRACED_STEPS, top_kernels

_WHOLE_GRAPH = "__inference_"
_END_MARK = "end: "


@dataclass(frozen=True, kw_only=True)
class _Event:
    name: str
    start_us: float
    duration_us: float
    is_kernel: bool


_Threads = dict[str, list[_Event]]


def trace(step: Callable[[], object], path: str, *, on_gpu: bool) -> tuple[Kernel, ...]:
    threads = {
        f"{plane.name} {line.name} #{number}": sorted(
            _events(plane, line, on_gpu=on_gpu), key=lambda one: (one.start_us, -one.duration_us)
        )
        for plane in _profiled(step).planes
        for number, line in enumerate(plane.lines)
    }
    _save(threads, path)
    innermost = (event for events in threads.values() for event in _innermost_kernels(events))
    return top_kernels((event.name, event.duration_us) for event in innermost)


def _profiled(step: Callable[[], object]) -> Any:
    tf.test.experimental.sync_devices()
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            for _ in range(TRACED_STEPS):
                step()
            tf.test.experimental.sync_devices()
        [saved] = Path(folder).rglob("*.xplane.pb")
        return XSpace.FromString(saved.read_bytes())


def _events(plane: Any, line: Any, *, on_gpu: bool) -> Iterator[_Event]:
    """On a CPU, a graph's operations have a short name, and XLA's name their instruction."""
    for event in line.events:
        kind = plane.event_metadata[event.metadata_id]
        details = {plane.stat_metadata[stat.metadata_id].name for stat in event.stats}
        name = kind.display_name or kind.name
        is_operation = bool(kind.display_name) or "hlo_op" in details
        yield _Event(
            name=name,
            start_us=line.timestamp_ns / 1e3 + event.offset_ps / 1e6,
            duration_us=event.duration_ps / 1e6,
            is_kernel="kernel_details" in details
            if on_gpu
            else is_operation and not name.startswith((_WHOLE_GRAPH, _END_MARK)),
        )


def _innermost_kernels(events: list[_Event]) -> Iterator[_Event]:
    """A loop or a branch would count its body's time again."""
    kernels = [event for event in events if event.is_kernel]
    for kernel, following in zip_longest(kernels, kernels[1:]):
        end_us = kernel.start_us + kernel.duration_us
        if following is None or following.start_us + following.duration_us > end_us:
            yield kernel


def _save(threads: _Threads, path: str) -> None:
    """In the Trace Event Format, as TensorFlow's own needs XProf to open it."""
    saved: list[dict[str, object]] = []
    for number, (name, events) in enumerate(threads.items(), start=1):
        thread = {"pid": 1, "tid": number}
        saved.append({**thread, "ph": "M", "name": "thread_name", "args": {"name": name}})
        saved += (
            {**thread, "ph": "X", "name": one.name, "ts": one.start_us, "dur": one.duration_us}
            for one in events
        )
    text = json.dumps({"traceEvents": saved}).encode()
    Path(path).write_bytes(gzip.compress(text) if path.endswith(".gz") else text)
