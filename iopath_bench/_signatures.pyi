# `python -m docs.write_reference` writes this file from each topic's settings.py.

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from iopath_bench.core.profiles import ProfileSource
from iopath_bench.core.record import Record
from iopath_bench.system.run import Listener

def saturate(
    model: str | None = None,
    *,
    workload: str | Path | None = None,
    data: str | Path | None = None,
    scratch: str | Path | None = None,
    framework: str | None = None,
    loader: str | None = None,
    workers: int | None = None,
    batch_size: int | None = None,
    cache: str | None = None,
    emulate: str | float | None = None,
    device: str | None = None,
    gpus: int | None = None,
    verify: bool | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def watch(
    command: Sequence[str | Path] | None = None,
    *,
    duration: float | str | None = None,
    serve: str | int | None = None,
    pid: int | None = None,
    output_to_stderr: bool | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def check_links(
    source: str | Path | None = None,
    *,
    show_all: bool | None = None,
    under_load: bool | None = None,
    watch_s: float | str | None = None,
    sysfs: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def storage(
    folder: str | Path | None = None,
    *,
    write: bool | None = None,
    checkpoint_size: int | str | None = None,
    like: str | Path | None = None,
    source: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def audit(
    *,
    scratch: str | Path | None = None,
    baseline: str | Path | None = None,
    write: bool | None = None,
    emulate: str | float | None = None,
    skip: str | Iterable[str] | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def suite(
    *,
    scratch: str | Path | None = None,
    baseline: str | Path | None = None,
    write: bool | None = None,
    emulate: str | float | None = None,
    price: float | None = None,
    skip: str | Iterable[str] | None = None,
    resume: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def compare(
    old: str | Path | Record,
    new: str | Path | Record,
    *,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def fleet(
    records: str | Path | Iterable[str | Path],
    *,
    every_record: bool | None = None,
    max_age_s: float | str | None = None,
    expect: str | Path | int | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def bench(
    kind: str,
    model: str | Iterable[str] | None = None,
    *,
    framework: str | Iterable[str] | None = None,
    mode: str | Iterable[str] | None = None,
    precision: str | Iterable[str] | None = None,
    batch_size: int | Iterable[int] | None = None,
    input_size: int | Iterable[int] | None = None,
    compiled: bool | Iterable[bool] | None = None,
    accumulation: int | Iterable[int] | None = None,
    ranks: int | Iterable[int] | None = None,
    strategy: str | Iterable[str] | None = None,
    scaling: str | Iterable[str] | None = None,
    input_path: bool | None = None,
    memory_cap_bytes: int | str | None = None,
    recovery: bool | None = None,
    duration: float | str | None = None,
    device: str | None = None,
    price: float | None = None,
    lock_clocks_hz: float | str | None = None,
    data: str | Path | None = None,
    trace: str | Path | None = None,
    resume: str | Path | None = None,
    tiers: Mapping[str, float] | str | None = None,
    weights: str | Path | None = None,
    classes: str | Path | None = None,
    calibration: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def bench_ops(
    op: str | Iterable[str] | None = None,
    *,
    dtype: str | Iterable[str] | None = None,
    workload: str | Path | Iterable[str | Path] | None = None,
    ranks: int | Iterable[int] | None = None,
    device: str | None = None,
    xpu_perf_csv: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
def bench_llm(
    base_url: str | None = None,
    *,
    model: str | None = None,
    input_tokens: int | None = None,
    input_tokens_deviation: int | None = None,
    output_tokens: int | None = None,
    output_tokens_deviation: int | None = None,
    requests: int | None = None,
    concurrency: int | Iterable[int] | None = None,
    rate: float | Iterable[float] | None = None,
    sweep: bool | None = None,
    goodput_s: Mapping[str, float] | str | None = None,
    time_limit_s: float | str | None = None,
    stall_timeout_s: float | str | None = None,
    seed: int | None = None,
    sampling: Mapping[str, Any] | str | None = None,
    results_dir: str | Path | None = None,
    metadata: Mapping[str, str] | str | None = None,
    llm_api: str | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record: ...
