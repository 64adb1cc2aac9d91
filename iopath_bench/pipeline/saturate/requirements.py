"""Refuses early what cannot work on this machine."""

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.models.catalog import Model, all_models
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.system.record.machine import Machine


def require_builder(settings: SaturateSettings, model: Model) -> None:
    if model.task in ("yolo", "detr"):
        raise InputError(
            f"iopath's loaders have no boxes to train {settings.model} on.",
            "give --emulate its rate from `iopath bench train`, or use --workload.",
        )
    if settings.framework not in model.builders:
        others = [
            name for name, entry in all_models().items() if settings.framework in entry.builders
        ]
        raise InputError(
            f"{settings.model} has no {settings.framework} version.",
            f"these have: {', '.join(others)}.",
        )


def require_shared_memory(machine: Machine, batch_bytes: int) -> None:
    """One batch in use and one being made is the least; a short supply can hang a DataLoader."""
    free = machine.shared_memory_free_bytes
    if free is not None and free < 2 * batch_bytes:
        raise MeasurementError(
            f"/dev/shm has {units.size(free)} free, and the DataLoader passes batches of "
            f"{units.size(batch_bytes)} through it.",
            "enlarge it (Docker: --shm-size=8g; Kubernetes: a Memory emptyDir at /dev/shm), "
            "or pass --workers 0 or a smaller --batch-size.",
        )
