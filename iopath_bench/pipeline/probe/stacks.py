"""Reads the job's stacks. No source text is taken, as it could hold a secret."""

from __future__ import annotations

import dis
import functools
import gc
import operator
import os
import sys
import threading
from types import CodeType, FrameType

from .wrapping import HIDDEN_FILE

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_COLLECTING_CAN_DEADLOCK = sys.version_info[:2] == (3, 11)  # CPython's gh-106883
_PARTS_OF_A_CALL = ("CALL", "PRECALL", "CALL_METHOD", "CALL_FUNCTION")


def sample(trainer: int | None, *, has_python_maps: bool) -> dict[str, object]:
    """One look at the stacks, as fields of a report. `trainer` is a thread, if between calls."""
    frames = _current_frames()
    frame = frames.get(trainer or 0)
    in_python = any(map(_is_a_tensorflow_callback, frames.values())) if has_python_maps else None
    return {"location": frame and _location(frame), "loads_in_python": in_python}


def _current_frames() -> dict[int, FrameType]:
    """Of the other threads."""
    if _COLLECTING_CAN_DEADLOCK and gc.isenabled():
        # In one instruction, so that no thread of the job's runs while the collector is off.
        _, frames, _ = map(operator.call, (gc.disable, sys._current_frames, gc.enable))
    else:
        frames = sys._current_frames()
    assert frames is not None
    del frames[threading.get_ident()]  # or it would hold itself, and with it the job's frames
    return frames


def _location(top: FrameType) -> tuple[str, str | None]:
    """The innermost line of the job's own code, and the method that is running under it."""
    where = _own_line(top)
    if top.f_code.co_name == "synchronize":  # torch's is written in Python
        return where, "synchronize"
    return where, _method_called(top.f_code, top.f_lasti)


def calling_line() -> str | None:
    """The line of the job's own code that made the call which the probe is now watching."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != HIDDEN_FILE:
        frame = frame.f_back
    return _own_line(frame) if frame else None


def _own_line(top: FrameType) -> str:
    own: FrameType | None = top
    while own and _is_library_code(own.f_code.co_filename):
        own = own.f_back
    shown = own or top
    return f"{os.path.basename(shown.f_code.co_filename)}:{shown.f_lineno}"


def _is_a_tensorflow_callback(frame: FrameType) -> bool:
    """Whether this thread runs a `py_function` or the like."""
    while frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename.endswith("script_ops.py")


def _is_library_code(path: str) -> bool:
    return "-packages/" in path or path.startswith(("<", _STANDARD_LIBRARY))


@functools.lru_cache(maxsize=512)
def _method_called(code: CodeType, offset: int) -> str | None:
    """Only one that takes no arguments, as `item` and `cpu` do: its name comes just before."""
    name, is_calling = None, False
    for instruction in dis.get_instructions(code):
        if instruction.offset > offset:
            break
        is_calling = instruction.opname in _PARTS_OF_A_CALL
        if instruction.opname in ("LOAD_METHOD", "LOAD_ATTR"):
            name = instruction.argval
        elif is_calling and instruction.arg:
            name = None
    return name if is_calling else None
