from typing import Annotated, Literal

from msgspec import Meta

from iopath_bench.core.settings import Count, Fraction, Seconds, Table, Window
from iopath_bench.data.record import Framework


class Timing(Table, frozen=True, kw_only=True):
    precision_fraction: Fraction
    ceiling: Window
    delivered: Window
    emulated: Window
    decode: Window
    storage: Window
    copy: Window
    costs_s: Seconds


class Thresholds(Table, frozen=True, kw_only=True):
    warn_starved_fraction: Fraction
    fail_starved_fraction: Fraction


class SaturateSettings(Thresholds, frozen=True, kw_only=True):
    model: str
    workload: str | None = None
    framework: Framework
    loader: str
    device: Literal["auto", "cpu"]
    cache: Literal["auto", "cold", "warm"]
    data: str | None = None
    scratch: str | None = None
    workers: Annotated[int, Meta(ge=0, le=1024)] | None = None
    batch_size: Count | None = None
    emulate: str | float | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    gpus: Annotated[int, Meta(ge=1, le=256)] | None = None
    verify: bool
    verified_fixes: Count
    verify_repeats: Annotated[int, Meta(ge=0)]
    generated_images: Count
    generated_tokens: Count
    generated_volumes: Count
    fio: bool
    fio_job_s: Seconds
    stall_timeout_s: Seconds
    timing: Timing


class WatchSettings(Thresholds, frozen=True, kw_only=True):
    duration_s: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    serve: str | None = None
    serve_every_s: Annotated[float, Meta(ge=0.5, le=3600)]
    period_s: Annotated[float, Meta(ge=0.15, le=3600)]
    cpu_fraction: Fraction
    refresh_s: Annotated[float, Meta(ge=0.15, le=3600)]
    probe_storage: bool
    warn_gpu_idle_fraction: Fraction
    warn_memory_growth_bytes: Count
