"""The ways to run a network for inference, for `infer` and `accuracy` alike.

Each is a module here with `load(task, session, calibration)`, which gives an `Engine`.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Protocol

from torch import Tensor

from iopath_bench.bench.worker.session import Session
from iopath_bench.models.tasks import Task


class Engine(Protocol):
    build_s: float
    """What it spent on work that a server would have done beforehand, such as quantising."""

    def predict(self, inputs: Tensor) -> Tensor:
        """From a batch on the host."""

    def bind(self, inputs: Tensor) -> Callable[[], Any]:
        """Leaves the batch on the device, and gives one inference of it, which is waited for.

        A detector's returns the times at which it began, and at which each of its phases ended.
        """

    def figures(self) -> dict[str, Any]:
        """Once it has run: the case's fields that say where, and in how much memory."""


def load_engine(task: Task, session: Session, calibration: Iterable[Tensor]) -> Engine:
    """`calibration` is drawn on only by one that quantises."""
    name = "onnxruntime" if session.job.case.precision == "int8" else "eager"
    engine: Engine = import_module(f"{__name__}.{name}").load(task, session, calibration)
    return engine
