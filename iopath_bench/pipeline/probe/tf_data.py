"""Times tf.data's iterators, wherever Python drives them: in a loop, or under Keras's `fit`."""

from __future__ import annotations

import sys
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from .timing import Timer, loop_of, time_opening
from .wrapping import observe

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .reporter import Reporter

_MAX_STAGES = 200
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def hook_iterator(module: ModuleType, reporter: Reporter) -> None:
    iterator = module.OwnedIterator
    _hook(reporter, (iterator, "_create_iterator"), (iterator, "_next_internal"))


def hook_distributed_iterator(module: ModuleType, reporter: Reporter) -> None:
    opening = module.DistributedDataset, "__iter__"
    _hook(reporter, opening, (module.DistributedIteratorBase, "get_next"))


def _hook(reporter: Reporter, opening: tuple[type, str], fetching: tuple[type, str]) -> None:
    def is_timed() -> bool:
        if sys.modules["tensorflow.python.eager.context"].executing_eagerly():
            return reporter.is_listening()
        reporter.note("in-graph")
        reporter.start()
        return False

    def describe_opened(subject: Any, dataset: Any = None) -> dict[str, Any] | None:
        if not is_timed():
            return None
        return describe(subject._original_dataset if dataset is None else dataset)

    def prepare_fetch(iterator: Any, *_name: object) -> Timer | None:
        loop = loop_of(iterator) if is_timed() else None
        return Timer(reporter, "fetch", loop) if loop else None

    time_opening(*opening, reporter, describe_opened)
    observe(*fetching, prepare_fetch)
    observe(fetching[0], "get_next_as_optional", prepare_fetch)


def describe(dataset: Any) -> dict[str, Any]:
    stages = list(_stages(dataset))
    names = [type(stage).__name__.strip("_").replace("Dataset", "") for stage in stages]
    maps = [stage for stage in stages if hasattr(stage, "_map_func")]
    calls = [_constant(stage, "_num_parallel_calls") or 1 for stage in maps]
    keras_call = _innermost_keras_call()
    return {
        "framework": "tensorflow",
        "name": "tf.data",
        "batch_size": next(filter(None, (_constant(s, "_batch_size") for s in stages)), None),
        "workers": None if not calls or min(calls) < 0 else max(calls),  # below 0 is AUTOTUNE
        "is_prefetched": "Prefetch" in names,
        "maps": len(maps),
        "calls_python": any(map(_calls_python, maps)),
        "is_evaluation": keras_call in ("evaluate", "predict"),
        "is_training": keras_call == "fit" or None,
    }


def _stages(dataset: Any) -> Iterator[Any]:
    """From the last to the first."""
    pending = [] if dataset is None else [dataset]
    for _ in range(_MAX_STAGES):
        if pending:
            yield pending[0]
            pending += pending.pop(0)._inputs()


def _constant(stage: Any, name: str) -> int | None:
    value = getattr(stage, name, None)
    return None if value is None else int(value)


def _calls_python(stage: Any) -> bool:
    operations = stage._map_func.function.graph.get_operations()
    return any(operation.type in _PYTHON_OPS for operation in operations)


def _innermost_keras_call() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame:
        code = frame.f_code
        if code.co_name in ("fit", "evaluate", "predict") and "keras" in code.co_filename:
            return code.co_name
        frame = frame.f_back
    return None
