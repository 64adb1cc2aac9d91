"""One module for each framework. A process loads only one: together they can crash it."""

from typing import Protocol, cast

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.record import Framework
from iopath_bench.data.reference.contract import Batch
from iopath_bench.models.catalog import Model
from iopath_bench.models.consumer import Consumer
from iopath_bench.process.importing import import_heavy


class FrameworkModule(Protocol):
    VERSION: str
    CAN_FORK: bool

    def has_gpu(self) -> bool: ...

    def configure(self, *, use_gpu: bool, seed: int) -> None: ...

    def make_trainer(self, model: Model, *, use_gpu: bool) -> Consumer: ...

    def batch_bytes(self, batch: Batch) -> int: ...

    def is_pinned(self, batch: Batch) -> bool: ...

    def use_one_thread(self) -> None:
        """From now on, as in a loader's worker process."""


def load_framework(name: Framework) -> FrameworkModule:
    try:
        return cast(FrameworkModule, import_heavy(f"{__name__}.{name}"))
    except (ImportError, OSError, RuntimeError) as error:
        raise MeasurementError(
            f"{name} is installed, but does not load: {str(error).strip().splitlines()[0]}",
            f'in a clone of iopath, run: pip install --force-reinstall ".[{name}]"',
        ) from error
