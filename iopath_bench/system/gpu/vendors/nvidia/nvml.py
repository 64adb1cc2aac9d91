"""Calls into NVML, each with a timeout. One that fails gives `None`."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import pynvml

from iopath_bench.system.gpu.calls import call

T = TypeVar("T")

LOST = {15, 16}  # GPU_IS_LOST and RESET_REQUIRED
# The member of a field's union, by its nvmlValueType_t.
_VALUE_MEMBERS = {0: "dVal", 1: "uiVal", 2: "ulVal", 4: "sllVal", 5: "siVal", 6: "usVal"}


def ask(query: Callable[[], T], on_error: Callable[[int], None] = lambda _: None) -> T | None:
    """`on_error` is given NVML's code for a failure."""
    try:
        return call(query)
    except TimeoutError:
        on_error(pynvml.NVML_ERROR_TIMEOUT)
    except pynvml.NVMLError as error:
        on_error(error.value)
    except (AttributeError, UnicodeDecodeError):  # an old binding; WSL's names
        pass
    return None


class Device:
    """The `nvmlDeviceGet…` functions of one card, each by the rest of its name."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.errors: set[int] = set()
        """The codes of all its queries that have failed, but for optional ones."""

    def ask(self, what: str, *arguments: object, is_optional: bool = False) -> Any:
        name, errors = f"nvmlDeviceGet{what}", set() if is_optional else self.errors
        return ask(lambda: getattr(pynvml, name)(self.handle, *arguments), errors.add)

    def text(self, what: str) -> str | None:
        return as_text(self.ask(what))

    def field(self, number: int) -> int | None:
        """The call succeeds as a whole, and each field has its own result and type."""
        [answer] = self.ask("FieldValues", [number]) or [None]
        if answer is None or answer.nvmlReturn != pynvml.NVML_SUCCESS:
            return None
        return int(getattr(answer.value, _VALUE_MEMBERS.get(answer.valueType, "ullVal")))

    def struct(self, what: str, struct_type: str) -> Any:
        """From a call that fills one in. Old drivers and bindings lack these, and give `None`."""

        def fill() -> Any:
            struct = getattr(pynvml, struct_type)()
            getattr(pynvml, f"nvmlDeviceGet{what}")(self.handle, ctypes.byref(struct))
            return struct

        return ask(fill)


def as_text(value: str | bytes | None) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 4)
