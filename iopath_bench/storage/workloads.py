"""What training jobs ask of storage."""

from functools import cache
from pathlib import Path

from iopath_bench.core.catalog import Entry, read_entry
from iopath_bench.models.catalog import Demand, all_models


class StorageWorkload(Entry, frozen=True, kw_only=True):
    sample_bytes: int
    samples_per_file: int = 1
    demand: dict[str, Demand]
    """By accelerator."""


@cache
def storage_workloads() -> dict[str, StorageWorkload]:
    own = {
        name: StorageWorkload(
            sample_bytes=model.sample_bytes,
            samples_per_file=model.samples_per_file,
            demand=model.demand,
        )
        for name, model in all_models().items()
    }
    return own | read_entry(Path(__file__).with_suffix(".toml"), dict[str, StorageWorkload])
