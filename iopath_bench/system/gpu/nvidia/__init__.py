"""The one gateway to NVML. Whatever a card or driver cannot report in time is `None`, never 0."""

import os
from functools import cache
from typing import Any

import pynvml

from iopath_bench.system.gpu.nvidia.calls import (
    TIMEOUT_VARIABLE,
    after_a_canary,
    ask,
    call,
    has_timed_out,
)
from iopath_bench.system.gpu.nvidia.card import Card, as_text, scaled

__all__ = ["TIMEOUT_VARIABLE", "Card", "has_timed_out", "scaled"]

OFF_SWITCH = "IOPATH_NO_NVML"


def start() -> str | None:
    """Returns why NVML cannot start, if it cannot."""
    if os.environ.get(OFF_SWITCH):
        return f"{OFF_SWITCH} is set"
    try:
        return call(_start_error)
    except pynvml.NVMLError:
        return "it timed out"


def _start_error() -> str | None:
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, AttributeError) as error:
        return str(error)
    return None


def card_count() -> int | None:
    """With those that this process may not open."""
    return None if start() else ask(pynvml.nvmlDeviceGetCount)


@cache
def cards() -> list[Card] | None:
    """`None` where there is no working driver. NVML ignores CUDA_VISIBLE_DEVICES."""
    if os.environ.get(OFF_SWITCH):
        return None
    with after_a_canary():
        count = card_count()
        found = [
            Card(handle) for handle in map(_handle_at, range(count or 0)) if handle is not None
        ]
    return None if count is None or has_timed_out() else found


def refusals() -> list[int]:
    """NVML's code for each card that it counts, and will not open."""
    codes: list[int] = []
    for index in range(card_count() or 0):
        _handle_at(index, errors := set[int]())
        codes += errors
    return codes


def _handle_at(index: int, errors: set[int] | None = None) -> Any:
    return ask(lambda: pynvml.nvmlDeviceGetHandleByIndex(index), errors)


def addresses() -> list[str]:
    return [card.address for card in cards() or () if card.address]


def card_at(address: str) -> Card | None:
    return next((card for card in cards() or () if card.address == address), None)


def driver_version() -> str | None:
    return as_text(ask(pynvml.nvmlSystemGetDriverVersion)) if cards() is not None else None


def cuda_version() -> str | None:
    number = ask(pynvml.nvmlSystemGetCudaDriverVersion) if cards() is not None else None
    return f"{number // 1000}.{number % 1000 // 10}" if number else None
