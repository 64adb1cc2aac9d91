from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args

from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES
from iopath_bench.bench.exports import require_folder, write_files
from iopath_bench.bench.kinds.llm.llmperf import llmperf_files
from iopath_bench.bench.kinds.ops.xpu_perf import xpu_perf_files
from iopath_bench.bench.measure.llm import NAME_A_SERVER, server_address
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.record.models import BenchKind
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.resuming import load_resumable
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import Matrix
from iopath_bench.core.errors import InputError, unknown_name
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.system.clock_sync import clock_findings
from iopath_bench.system.host import is_clock_synced
from iopath_bench.system.installed import require_modules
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
        run.add(replace(one, advisory=True) for one in clock_findings(is_clock_synced()))
        files = {"data": data, "trace": trace} if kind == "train" else {}
        runner = Runner(run, resolved, sizes_every_model=input_size is not None, **files)
        runner.carry_out([(kind, resolved.bench.matrix(kind))], earlier)
    return run.record


def bench_ops(
    op: Several[str] = None,
    *,
    dtype: Several[str] = None,
    workload: Several[str | Path] = None,
    ranks: Several[int] = None,
    device: str | None = None,
    xpu_perf_csv: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """How fast is each operator, and what bounds it? `xpu_perf_csv` is a folder to write to."""
    own = {
        "ops": op and listed(op),
        "dtypes": dtype and listed(dtype),
        "workloads": workload and list(map(str, listed(workload))),
        "ranks": ranks and listed(ranks),
    }
    given = {key: value for key, value in own.items() if value}
    resolved = load_profile(profile, bench={"device": device, "ops": given})
    require_folder(xpu_perf_csv, [f"{op}-torch.csv" for op in resolved.bench.ops.ops or FAMILIES])
    with recording("bench", {"bench": resolved.bench}, listener) as run:
        (runner := Runner(run, resolved)).carry_out([("ops", Matrix())])
        if xpu_perf_csv:
            write_files(xpu_perf_csv, xpu_perf_files(runner.cases_of(OpCase), runner.machine))
    return run.record


def bench_llm(
    base_url: str | None = None,
    *,
    model: str | None = None,
    input_tokens: int | None = None,
    input_tokens_deviation: int | None = None,
    output_tokens: int | None = None,
    output_tokens_deviation: int | None = None,
    requests: int | None = None,
    concurrency: Several[int] = None,
    rate: Several[float] = None,
    sweep: bool | None = None,
    time_limit_s: float | None = None,
    stall_timeout_s: float | None = None,
    seed: int | None = None,
    sampling: Mapping[str, Any] | None = None,
    goodput_s: Mapping[str, float] | None = None,
    results_dir: str | Path | None = None,
    metadata: Mapping[str, str] | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """How fast does this server answer? `results_dir` gets llmperf's files, with `metadata`."""
    if sum(map(bool, (concurrency, rate, sweep))) > 1:
        raise InputError("--concurrency, --rate and --sweep each set the load.", "give only one.")
    if sweep and requests:
        raise InputError("--sweep sends four requests for each at once.", "leave out --requests.")
    flags = {
        "base_url": base_url,
        "model": model,
        "input_tokens": input_tokens,
        "input_tokens_deviation": input_tokens_deviation,
        "output_tokens": output_tokens,
        "output_tokens_deviation": output_tokens_deviation,
        "requests": requests,
        "concurrencies": None if concurrency is None else listed(concurrency),
        "rates": listed(rate) if rate is not None else [] if concurrency else None,
        "sweep": False if concurrency or rate else sweep,
        "time_limit_s": time_limit_s,
        "stall_timeout_s": stall_timeout_s,
        "seed": seed,
        "sampling": sampling and dict(sampling),
        "goodput_s": goodput_s and dict(goodput_s),
    }
    given = {key: value for key, value in flags.items() if value is not None}
    resolved = load_profile(profile, bench={"llm": given})
    if server_address(settings := resolved.bench.llm) is None:
        raise InputError("no server is named.", NAME_A_SERVER)
    stem = f"*_{settings.input_tokens}_{settings.output_tokens}_*"  # the server may name the model
    require_folder(results_dir, [f"{stem}summary.json", f"{stem}individual_responses.json"])
    with recording("bench", {"bench": {"llm": settings}}, listener) as run:
        require_modules("bench llm", ["aiohttp"], "llm")
        (runner := Runner(run, resolved)).carry_out([("llm", Matrix())])
        if results_dir:
            cases, began = runner.cases_of(LlmCase), run.record.started_at
            write_files(results_dir, llmperf_files(cases, settings, began, metadata or {}))
    return run.record


def listed(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
