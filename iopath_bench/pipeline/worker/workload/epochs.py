"""Goes through the user's loader as their loop would: epoch after epoch."""

import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

from iopath_bench.core.errors import InputError
from iopath_bench.pipeline.probe import tf_data, torch_data
from iopath_bench.pipeline.probe.batches import SampleCounter
from iopath_bench.pipeline.probe.reporter import Reporter

_USUAL_PREFETCH_FACTOR = 2


class Epochs:
    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._is_dataloader = _is_a(loader, "torch.utils.data", "DataLoader")
        self.batch_count: int | None = None
        with suppress(TypeError, NotImplementedError):
            self.batch_count = len(self._loader)

    def set_workers(self, count: int, *, keep: bool) -> None:
        if not self._is_dataloader:
            raise InputError(
                "--workers can be set only on a DataLoader.", "set it in the workload."
            )
        # Through the dictionary, as a DataLoader refuses to change some of them.
        vars(self._loader).update(
            num_workers=count,
            prefetch_factor=(self._loader.prefetch_factor or _USUAL_PREFETCH_FACTOR)
            if count
            else None,
            persistent_workers=bool(count and (keep or self._loader.persistent_workers)),
        )

    def describe(self) -> dict[str, Any]:
        """As a `record.job.JobLoader`."""
        loader = self._loader
        if self._is_dataloader:
            return {**torch_data.describe(loader), "is_evaluation": False}
        if _is_a(loader, "tensorflow", "data.Dataset"):
            return tf_data.describe(loader)
        settings = {name: getattr(loader, name, None) for name in ("batch_size", "workers")}
        known = {name: value if type(value) is int else None for name, value in settings.items()}
        return {"framework": None, "name": type(loader).__name__, **known}

    def batches(self, reporter: Reporter | None = None) -> Generator[tuple[Any, int], None, None]:
        """Each with its number of samples."""
        facts = self.describe()
        count = SampleCounter(facts["batch_size"])
        number = reporter.number_of(facts) if reporter else 0

        def timed(kind: str, call: Callable[[Any], Any], subject: Any) -> Any:
            end = reporter and reporter.begin(kind, number, count if kind == "fetch" else None)
            try:
                result = call(subject)
            except StopIteration as error:
                result = error
            if end:
                end(result, result if isinstance(result, StopIteration) else None)
            return result

        while True:
            iterator, is_empty = timed("open", iter, self._loader), True
            while not isinstance(batch := timed("fetch", next, iterator), StopIteration):
                is_empty = False
                yield batch, count(batch) or _uncountable()
            if is_empty:
                raise InputError(
                    "the workload's loader gave no batch.",
                    "return one that can be looped over many times, or that never ends.",
                )


def _is_a(thing: object, module: str, name: str) -> bool:
    """Without importing a framework that the workload does not use."""
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, part, None)
    return kind is not None and isinstance(thing, kind)


def _uncountable() -> int:
    raise InputError(
        "cannot tell how many samples a batch holds.",
        "give the loader a batch_size attribute, or have it yield tensors with samples first.",
    )
