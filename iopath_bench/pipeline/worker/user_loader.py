"""Goes through the user's loader as their loop would: epoch after epoch."""

import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

from iopath_bench.core.errors import InputError
from iopath_bench.pipeline.probe import tf_data, torch_data
from iopath_bench.pipeline.probe.batches import SampleCounter
from iopath_bench.pipeline.probe.reporter import Reporter
from iopath_bench.pipeline.worker.file_tracer import Tracer, start_worker

_DEFAULT_PREFETCH_FACTOR = 2


class Counted(NamedTuple):
    batch: Any
    samples: int


class UserLoader:
    def __init__(self, loader: Any, tracer: Tracer) -> None:
        self._loader, self._tracer = loader, tracer
        self._is_dataloader = _is_a(loader, "torch.utils.data", "DataLoader")
        self.epochs_ended = 0
        self.batch_count = _length(loader)
        if self._is_dataloader:
            loader.worker_init_fn = partial(start_worker, tracer.shared_path, loader.worker_init_fn)

    def set_workers(self, count: int, *, persistent: bool = False) -> None:
        if not self._is_dataloader:
            raise InputError(
                "--workers can be set only on a DataLoader.", "set it in the workload's function."
            )
        prefetch_factor = self._loader.prefetch_factor or _DEFAULT_PREFETCH_FACTOR
        # Through the dictionary, as a DataLoader refuses to change some of them.
        vars(self._loader).update(
            num_workers=count,
            prefetch_factor=prefetch_factor if count else None,
            persistent_workers=bool(count and (persistent or self._loader.persistent_workers)),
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

    def epoch_fraction(self, samples: int, batches: int) -> float | None:
        """How much of all ranks' data it has read, once it has given this much. `None`: unknown."""
        if self.epochs_ended:
            return 1
        whole = _length(getattr(self._loader, "dataset", None))
        all_batches = whole * batches / samples if whole else self.batch_count
        read = batches + self.describe().get("queue_batches", 0)
        return min(1, read / all_batches) if all_batches else None

    def batches(self, reporter: Reporter | None = None) -> Generator[Counted, None, None]:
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
            self._tracer.begin_epoch()
            iterator, samples = timed("open", iter, self._loader), None
            while not isinstance(batch := timed("fetch", next, iterator), StopIteration):
                if not (samples := count(batch)):
                    raise InputError(
                        "cannot tell how many samples a batch holds.",
                        "give the loader a batch_size attribute, or have it yield tensors whose "
                        "first axis is the samples.",
                    )
                yield Counted(batch, samples)
            if samples is None:
                raise InputError(
                    "the workload's loader gave no batch.",
                    "return one that can be looped over many times, or that never ends.",
                )
            self.epochs_ended += 1


def _length(collection: Any) -> int | None:
    with suppress(TypeError, NotImplementedError):
        return len(collection)
    return None


def _is_a(thing: object, module: str, name: str) -> bool:
    """Without importing a framework that the workload does not use."""
    kind: Any = sys.modules.get(module)
    kind = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), kind)
    return kind is not None and isinstance(thing, kind)
