"""Times PyTorch's DataLoader, torchdata's StatefulDataLoader, and iopath's ImageLoader."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .timing import Timer, loop_of, loop_over, remember, time_opening
from .wrapping import HIDDEN_FILE, hidden, observe, quietly, wraps

if TYPE_CHECKING:
    from collections.abc import Callable

    from .reporter import Reporter


def hook_dataloader(module: ModuleType, reporter: Reporter) -> None:
    def prepare_iterator(iterator: Any, loader: Any) -> None:
        """Some are made with no call to `__iter__`, or in another thread."""
        remember(iterator, loop_over(describe(loader), reporter))

    observe(module._BaseDataLoaderIter, "__init__", prepare_iterator)
    _hook_opening(module.DataLoader, reporter)
    _hook_fetching(module._BaseDataLoaderIter, reporter)


def hook_stateful_dataloader(module: ModuleType, reporter: Reporter) -> None:
    """Its `__iter__` does not call DataLoader's."""
    _hook_opening(module.StatefulDataLoader, reporter)


def hook_image_loader(module: ModuleType, reporter: Reporter) -> None:
    begin_epoch = module.ImageLoader.__iter__

    def iterate(loader: Any) -> _Epoch:
        return _Epoch(begin_epoch(loader))

    def describe_images(loader: Any) -> dict[str, Any]:
        return {**_facts("ImageLoader", loader.batch_size, loader.workers), "is_persistent": True}

    module.ImageLoader.__iter__ = wraps(iterate, begin_epoch)
    _hook_opening(module.ImageLoader, reporter, describe_images)
    _hook_fetching(_Epoch, reporter)


class _Epoch:
    """Stands for a generator, whose own `__next__` cannot be replaced."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def __iter__(self) -> _Epoch:
        return self

    @hidden
    def __next__(self) -> Any:
        return next(self._batches)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)


def hook_backward(module: ModuleType, reporter: Reporter) -> None:
    """A backward pass shows which loop trains, however the others turn gradients off."""

    def prepare(*_arguments: object) -> None:
        cuda = sys.modules["torch"].cuda
        is_captured = cuda.is_initialized() and cuda.is_current_stream_capturing()
        reporter.mark("captured-backward" if is_captured else "backward")

    observe(module, "backward", prepare)


def hide_from_compiler(module: ModuleType, _reporter: Reporter) -> None:
    """Or a `next()` inside a compiled step would have it trace the probe, and warn."""
    module.SKIP_DIRS.extend([os.path.dirname(__file__) + os.sep, HIDDEN_FILE])
    module._recompile_re()


def describe(loader: Any) -> dict[str, Any]:
    batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    iterable = sys.modules["torch.utils.data.dataset"].IterableDataset
    return {
        **_facts(type(loader.dataset).__name__, batch_size, loader.num_workers),
        "queue_batches": int(loader.num_workers * (loader.prefetch_factor or 0)),
        "is_persistent": bool(loader.persistent_workers),
        "is_pinned": bool(loader.pin_memory),
        "is_iterable": iterable in type(loader.dataset).__mro__,
        "shards": quietly(_shard_count, loader.dataset),
    }


def _hook_opening(
    owner: type, reporter: Reporter, describe: Callable[[Any], dict[str, Any]] = describe
) -> None:
    time_opening(
        owner, "__iter__", reporter, lambda one: describe(one) if _is_timed(reporter) else None
    )


def _hook_fetching(owner: type, reporter: Reporter) -> None:
    def prepare(iterator: Any) -> Timer | None:
        loop = loop_of(iterator) if _is_timed(reporter) else None
        if loop is None:
            return None
        identify(reporter.process)
        # A worker is marked once its part of an iterable dataset has run out.
        statuses = vars(iterator).get("_workers_status")
        return Timer(reporter, "fetch", loop, active_workers=sum(statuses) if statuses else None)

    observe(owner, "__next__", prepare)


def _is_timed(reporter: Reporter) -> bool:
    worker = sys.modules["torch.utils.data._utils.worker"].get_worker_info()
    return worker is None and reporter.is_listening()


def _facts(name: str, batch_size: object, workers: int) -> dict[str, Any]:
    return {
        "framework": "torch",
        "name": name,
        "batch_size": batch_size if isinstance(batch_size, int) else None,
        "workers": int(workers),
        "is_evaluation": not sys.modules["torch"].is_grad_enabled(),
    }


def _shard_count(dataset: Any) -> int | None:
    """Of Hugging Face's streaming datasets and of WebDataset."""
    package = type(dataset).__module__.partition(".")[0]
    if package == "datasets" and type(dataset).__name__ == "IterableDataset":
        return int(dataset.n_shards)
    if package == "webdataset" and type(dataset.pipeline[0]).__name__ == "SimpleShardList":
        return len(dataset.pipeline[0].urls)
    return None


def identify(process: dict[str, Any]) -> None:
    """Asks only what the job has already set up, and so starts nothing."""
    torch = sys.modules["torch"]
    distributed = torch.distributed
    if "rank" not in process and distributed.is_available() and distributed.is_initialized():
        process["rank"] = distributed.get_rank()
    if "gpu_uuid" not in process and torch.cuda.is_initialized():
        process["gpu_uuid"] = quietly(_fullest_gpu, torch.cuda)


def _fullest_gpu(cuda: Any) -> str | None:
    fullest = max(range(cuda.device_count()), key=cuda.memory_reserved)
    return str(cuda.get_device_properties(fullest).uuid) if cuda.memory_reserved(fullest) else None
