"""One inference at a time, each waited for."""

import time
from itertools import pairwise
from typing import Any

import numpy as np
import psutil
import torch
from msgspec.structs import asdict, replace

from iopath_bench.bench.messages import Measured, RunCase
from iopath_bench.bench.record.cases import Spread
from iopath_bench.bench.record.models import InferCase
from iopath_bench.bench.worker.engines import load_engine
from iopath_bench.bench.worker.meter import Work
from iopath_bench.bench.worker.profiling import framework_fraction
from iopath_bench.bench.worker.session import Session
from iopath_bench.models.tasks import Task
from iopath_bench.models.training import host_batch
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Timed

_PHASES = ("preprocess_s", "forward_s", "postprocess_s")
_CALIBRATION_BATCHES = 4


def run(case: InferCase, job: RunCase, channel: Channel) -> InferCase:
    samples, session = case.batch_size or 1, Session(job, channel)
    settling_s = _settle(task := session.build())
    engine = load_engine(
        task, session, (task.make_batch(2)[0] for _ in range(_CALIBRATION_BATCHES))
    )
    infer = engine.bind(host_batch(task, session.device, samples)[0])
    infer()
    # Both count from the boot, and so agree whatever the wall clock has done since.
    started_s = psutil.Process().create_time() - psutil.boot_time()
    cold_start_s = time.clock_gettime(time.CLOCK_BOOTTIME) - started_s - engine.build_s - settling_s
    moments: list[list[float]] = []
    work = Work((lambda: moments.append(infer())) if task.postprocess else infer, samples)
    session.warm_up(work, job.settings.infer_warm_up_steps)
    session.device.release_memory()
    case, windows = session.repeats(case, work)
    case = replace(case, cold_start_s=cold_start_s, **_latencies(windows), **engine.figures())
    if task.postprocess:
        phases_s = _phases(np.array(moments) - job.clock_origin_s, windows)
        case = replace(case, nms_boxes=task.nms_boxes, **phases_s)
    if samples > 1 or case.runtime or not case.mean_s:
        return case
    channel.send(Measured(case))  # a profiler's crash must not cost the timing
    return replace(case, framework_fraction=framework_fraction(infer, session.device, case.mean_s))


def _settle(task: Task) -> float:
    """Untrained batch normalisation lets values overflow, or zeroes whole branches.

    Hardware runs faster on either. Returns how long this took.
    """
    began_s = time.monotonic()
    task.network.eval().requires_grad_(False)
    norms = [one for one in task.network.modules() if isinstance(one, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
        if norm.affine and not norm.weight.any():
            norm.weight.fill_(1)
    if norms:
        task.network(task.make_batch(2)[0])
    task.network.eval()
    return time.monotonic() - began_s


def _latencies(windows: list[Timed]) -> dict[str, Any]:
    edges_s = ([one.start_s, *(step.time_s for step in one.steps)] for one in windows)
    times_s = [late - early for each in edges_s for early, late in pairwise(each)]
    spread = Spread.of(times_s)
    assert spread is not None
    return {"timed_count": len(times_s)} | {f"{cut}_s": s for cut, s in asdict(spread).items()}


def _phases(moments_s: np.ndarray, windows: list[Timed]) -> dict[str, float]:
    """A row has the edges of one inference's phases. Only those in a timed window count."""
    timed = [row for row in moments_s if any(w.start_s < row[-1] <= w.end_s for w in windows)]
    return dict(zip(_PHASES, np.diff(timed).mean(axis=0).tolist(), strict=True))
