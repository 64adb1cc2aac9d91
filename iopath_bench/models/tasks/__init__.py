"""One module for each `task` in the catalog, with `build(model)`. Weights are random."""

from iopath_bench.models.catalog import Model
from iopath_bench.models.tasks.contract import Simulation, Task
from iopath_bench.process.importing import import_heavy


def build_task(model: Model) -> Task | Simulation:
    task: Task | Simulation = import_heavy(f"{__name__}.{model.task}").build(model)
    return task
