from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias, TypeVar, get_args

from iopath_bench.bench.record.models import BenchKind
from iopath_bench.bench.resuming import load_resumable
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import unknown_name
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.system.run import Listener, recording

T = TypeVar("T")
Several: TypeAlias = T | Iterable[T] | None


def bench(
    kind: str,
    model: Several[str] = None,
    *,
    framework: Several[str] = None,
    mode: Several[str] = None,
    precision: Several[str] = None,
    batch_size: Several[int] = None,
    input_size: Several[int] = None,
    compiled: Several[bool] = None,
    accumulation: Several[int] = None,
    ranks: Several[int] = None,
    strategy: Several[str] = None,
    scaling: Several[str] = None,
    device: str | None = None,
    price: float | None = None,
    lock_clocks_hz: float | None = None,
    input_path: bool | None = None,
    data: str | Path | None = None,
    tiers: Mapping[str, float] | None = None,
    weights: str | Path | None = None,
    classes: str | Path | None = None,
    calibration: str | Path | None = None,
    memory_cap_bytes: int | None = None,
    recovery: bool | None = None,
    duration: float | None = None,
    trace: str | Path | None = None,
    resume: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """How fast is this hardware on this work? Every combination of the lists is a case.

    `kind` is train, infer, max-batch, accuracy, scaling or soak.
    """
    if kind not in get_args(BenchKind):
        raise unknown_name("benchmark", kind, get_args(BenchKind))
    lists = {
        "models": model,
        "frameworks": framework,
        "modes": mode,
        "precisions": precision,
        "batch_sizes": batch_size,
        "input_sizes": input_size,
        "compiled": compiled,
        "accumulations": accumulation,
        "ranks": ranks,
        "strategies": strategy,
        "scalings": scaling,
    }
    own: dict[str, object] = {key: listed(one) for key, one in lists.items() if one is not None}
    if kind == "accuracy":
        files = {"data": data, "weights": weights, "classes": classes, "calibration": calibration}
        own |= {key: str(path) for key, path in files.items() if path is not None}
        own |= {"tiers": dict(tiers)} if tiers else {}
    flags = {
        "device": device,
        "price": price,
        "lock_clocks_hz": lock_clocks_hz,
        "input_path": input_path,
        "memory_cap_bytes": memory_cap_bytes,
        "recovery": recovery,
        "soak_s": duration,
    }
    resolved = load_profile(profile, bench={**flags, kind: own})
    earlier = None if resume is None else load_resumable(resume)
    with recording("bench", {"bench": resolved.bench}, listener) as run:
        runner = Runner(run, resolved, data=None if kind == "accuracy" else data, trace=trace)
        matrix = resolved.bench.matrix(kind)
        runner.plan([(kind, matrix)], earlier, sizes_every_model=input_size is not None)
        runner.carry_out()
    return run.record


def listed(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
