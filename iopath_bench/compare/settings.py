from typing import Annotated

from msgspec import Meta

from iopath_bench.core.settings import Fraction, Table


class NoiseFloors(Table, frozen=True, kw_only=True):
    copy: Fraction
    step: Fraction
    loading: Fraction
    storage: Fraction
    shared_storage: Fraction
    tail: Fraction


class CompareSettings(Table, frozen=True, kw_only=True):
    least_change_fraction: Fraction
    accuracy_drop_fraction: Fraction
    max_noise_fraction: Fraction
    noise: NoiseFloors


class FleetSettings(Table, frozen=True, kw_only=True):
    every_record: bool
    least_peers: Annotated[int, Meta(ge=3)]
    warn_shortfall_fraction: Fraction
    fail_shortfall_fraction: Fraction
    false_alarm_fraction: Fraction
    allow_less_hardware: tuple[str, ...]
    max_lag_s: Annotated[float, Meta(gt=0)]
    max_age_s: Annotated[float, Meta(gt=0)] | None = None
