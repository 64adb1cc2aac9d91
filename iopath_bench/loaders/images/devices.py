"""Settles the device, the decoder and the workers, where the arguments leave them open."""

import os
from functools import cache
from typing import Literal

import torch

from iopath_bench.core.errors import InputError, MeasurementError

Decoder = Literal["gpu", "cpu"]

_MAX_WORKERS: dict[Decoder, int] = {"gpu": 4, "cpu": 16}


def device_kind(given: torch.device | str | int | None) -> torch.device:
    """Without starting CUDA, so that a launcher can still fork, and give each rank its GPU."""
    if given is None:
        given = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device(given)
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise InputError(f"torch cannot use {chosen} here.", 'pass device="cpu".')
    return chosen


def device(given: torch.device | str | int | None, selected_gpu: int = 0) -> torch.device:
    """With its index, since the loader's thread has a current device of its own.

    `selected_gpu` is an earlier choice. It holds until this thread selects a GPU but the first.
    """
    chosen = device_kind(given)
    if chosen.type != "cuda" or chosen.index is not None:
        return chosen
    return torch.device("cuda", torch.cuda.current_device() or selected_gpu)


def check_decoder(given: str, target: torch.device) -> None:
    if given not in ("auto", "gpu", "cpu"):
        raise InputError(f'decode must be "auto", "gpu" or "cpu", not {given!r}.')
    if given == "gpu" and target.type != "cuda":
        raise InputError(f'decode="gpu" needs an NVIDIA GPU, and the device is {target}.')


def decoder(given: str, target: torch.device) -> Decoder:
    if given == "cpu" or target.type != "cuda":
        return "cpu"
    try:
        has_engine = _has_engine(target)
    except MeasurementError:
        if given == "gpu":
            raise
        return "cpu"
    return "gpu" if has_engine or given == "gpu" else "cpu"


def workers(given: int | None, chosen: Decoder) -> int:
    if given is None:
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
        return max(1, min(cores, _MAX_WORKERS[chosen]))
    if given < 0:
        raise InputError(f"workers must be 0 or more, not {given}.")
    return given


@cache
def _has_engine(target: torch.device) -> bool:
    try:
        from iopath_bench.loaders.images.gpu import has_jpeg_engine
    except ImportError as error:
        raise MeasurementError(f"decoding on the GPU needs Triton: {error}.") from error
    with torch.cuda.device(target):
        return has_jpeg_engine()


def wait_for_stream() -> None:
    """Asleep: a stream's own `synchronize` spins, and would take a core from the workers."""
    done = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
    done.record()
    done.synchronize()
