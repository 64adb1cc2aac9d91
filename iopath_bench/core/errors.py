"""The errors that users see: what happened, and what to do about it."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED = 40


class IopathError(Exception):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class InputError(IopathError):
    """Wrong usage, or input that cannot be read."""


class CommandError(InputError):
    """The command to be watched could not be started."""

    def __init__(self, program: str, reason: OSError) -> None:
        super().__init__(f"cannot run {program}: {reason.strerror}.")
        self.exit_code = 127 if isinstance(reason, FileNotFoundError) else 126  # as a shell's


class CorruptImageError(InputError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"cannot load {path}: {reason}", 'repair it, or pass on_error="skip".')
        self.path = path
        self.args = (path, reason)  # so that it can be pickled

    def __str__(self) -> str:
        return f"{self.message} ({self.hint})"


class MeasurementError(IopathError):
    """The request was sound, and this machine could not carry it out."""


class UnsupportedError(MeasurementError):
    """This device or this model cannot do what was asked."""


class OutOfMemoryError(MeasurementError):
    pass


class NotInstalledError(MeasurementError):
    """A program or a library that the request needs is absent."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    return InputError(f'unknown {kind} "{name}".', suggestion(name, known))


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """The nearest known name, and all of them if they are few."""
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    guess = f"did you mean {nearest[0]}? " if nearest else ""
    listed = f"Known: {', '.join(choices)}." if len(choices) <= _MAX_LISTED else ""
    return (guess + listed).strip() or None
