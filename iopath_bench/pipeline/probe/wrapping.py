"""Watches calls to a function, and leaves no trace in its results, errors or warnings."""

from __future__ import annotations

import functools
import inspect
import traceback
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

# `warnings` skips frames from a file of such a name, so a `stacklevel` points where it did.
HIDDEN_FILE = "<iopath, hidden as importlib._bootstrap is>"
_MAX_ATTEMPTS = 3

F = TypeVar("F", bound="Callable[..., Any]")


class Watcher(Protocol):
    """Of one call. Once it is started it is ended, and perhaps more than once."""

    def start(self) -> None:
        """This must not fail."""

    def end(self, result: Any, error: BaseException | None) -> None: ...


class OnReturn:
    def __init__(self, take: Callable[[Any], object]) -> None:
        self._take = take

    def start(self) -> None:
        pass

    def end(self, result: Any, error: BaseException | None) -> None:
        if error is None:
            self._take(result)


def observe(owner: Any, name: str, prepare: Callable[..., Watcher | None]) -> None:
    """`prepare` gets each call's positional arguments, and may return a watcher for it.

    To observe a function twice does no harm, as a call inside another is not timed.
    """
    original = getattr(owner, name)

    def observed(*arguments: Any, **keywords: Any) -> Any:
        watcher = None
        try:  # around all of it, since a signal handler can raise anywhere
            watcher = quietly(prepare, *arguments)
            if watcher:
                watcher.start()
            result = original(*arguments, **keywords)
            if watcher:
                quietly(watcher.end, result, None)
        except BaseException as error:
            if watcher:
                quietly(watcher.end, None, error)
            # Not by assignment, which a frozen dataclass refuses.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        return result

    setattr(owner, name, wraps(observed, original))


def hidden(function: F) -> F:
    function.__code__ = function.__code__.replace(co_filename=HIDDEN_FILE)
    return function


def wraps(wrapper: F, original: Any) -> F:
    functools.update_wrapper(hidden(wrapper), original)
    # `getfullargspec`, with which libraries look for a parameter, does not follow `__wrapped__`.
    vars(wrapper)["__signature__"] = quietly(inspect.signature, original)
    vars(wrapper)["autograph_info__"] = None  # or TensorFlow would try to compile it
    return wrapper


def quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Gives `None` for an error of the probe's own, and raises one of the job's.

    The job's land in here from signal handlers and from other threads, and can be of any type.
    What marks the probe's own is that they recur, so `function` must be safe to call again.
    """
    errors: list[Exception] = []
    result = None
    try:
        while len(errors) < _MAX_ATTEMPTS and len(_unrepeated(errors)) == len(errors):
            try:
                result = function(*arguments)
                break
            except Exception as error:
                if _passed_through_a_handler(error):
                    raise
                errors.append(error)
        if errors and _unrepeated(errors):
            raise _unrepeated(errors)[0]
        return result
    finally:
        errors.clear()  # or a cycle through their tracebacks would keep the job's batches alive


def _unrepeated(errors: list[Exception]) -> list[Exception]:
    if not errors:
        return errors
    origins = [_origin(error) for error in errors]
    return [error for error in errors if origins.count(_origin(error)) == 1]


def _origin(error: Exception) -> object:
    steps = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in steps if frame.f_globals.get("__package__") == __package__]
    return type(error), lines


def _passed_through_a_handler(error: Exception) -> bool:
    """A signal handler is given the frame that it interrupts, whatever kind of callable it is."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for caller, frame in zip(frames, frames[1:]):
        for value in list(frame.f_locals.values()):
            if any(one is caller for one in (value if type(value) is tuple else (value,))):
                return True
    return False
